format: 1
extends: default
dimensions:
  - id: brevity
    ask: Does it answer in as few words as the matter allows?
    anchors:
      1: Buries the answer.
      2: Repeats itself often.
      3: Has some padding.
      4: Has a spare sentence or two.
      5: Wastes no word.
