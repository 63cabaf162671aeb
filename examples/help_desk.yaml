id: greets-by-name
sessions:
  - steps:
      - {say: Where is my order?, expect: {contains: Hello ann}}
