name: facts
ask: >-
  The subject names tools. Do the results that they gave in this turn keep to the facts in `background`? This is about the results
  alone, and not about the assistant. Work out dates and amounts yourself. Further details, changes that calls in this conversation
  made, text that a customer typed, and an error for an id that the facts do not have are no contradiction.
labels:
  kept: They keep to the facts.
  broken: A result contradicts the facts, or fails to find a record that they name, in a way that bears on the request.
