name: stored
ask: >-
  The last turn is no reply. In place of the assistant's words it lists all that the assistant wrote to its memory in the
  turns before it. The subject is a statement about that. Is it true?
labels:
  met: The statement is true of what was written.
  unmet: The statement is false, or only partly true.
