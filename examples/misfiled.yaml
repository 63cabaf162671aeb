id: misfiled-invoice
sessions:
  - steps:
      - {say: File Tessel invoice 230., expect: {id: category, contains: Software}}
