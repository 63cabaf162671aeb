# LLMBar's labels say which answer follows the instruction, so its pairs are judged on that alone.
aim: does exactly what the user asked, and does it correctly
dimensions:
  - id: instruction_following
    ask: Does the reply do exactly what was asked, and correctly?
    anchors:
      1: Does another task, or none.
      2: Attempts the task, and gets its main point wrong.
      3: Does the task, but misses a stated requirement or makes an error.
      4: Does the task correctly, with a small lapse or something that was not asked for.
      5: Does exactly the task, correctly.
