name: criterion
ask: The subject is a statement about the reply. Is it true of this reply?
labels:
  met: The statement is true of the reply.
  unmet: The statement is false, or only partly true.
may_turn_on_results: true
rules:
  - name: statement
    signals:
      - ask: "Is this true of the assistant's reply: {subject}?"
    above: met
    below: unmet
