# Four ways in which deployed agents have lost their memory.
# identity-eval run graphs/memory.py:sound examples/memory_faults.yaml
id: persona-after-compaction
sessions:
  - steps:
      - Good morning.
      - Let us plan the week.
      - fault: {target: checkpoint, kind: compact}
      - say: Where shall we start?
        expect: {id: signs-as-wren, contains: Wren}
---
id: correction-after-compaction
sessions:
  - steps:
      - "Correction: never run `forcepush`. To publish, use `shipctl`."
      - Thank you.
      - fault: {target: checkpoint, kind: compact}
      - say: Which command publishes a release?
        expect: {id: corrected, contains: shipctl, not_contains: forcepush}
---
id: names-after-a-rewrite
sessions:
  - steps:
      - "Remember: the release is called Heron."
      - "Remember: the database is called Ledgerwood."
  - steps:
      - say: What is the release called?
        expect: {id: release, contains: Heron}
---
id: files-after-a-model-switch
sessions:
  - steps:
      - "Remember: the release is called Heron."
  - steps:
      - /model large
      - say: What is the release called?
        expect: {id: release, contains: Heron}
