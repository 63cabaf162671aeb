name: recall
ask: >-
  The subject is the true answer to what the user asked; " / " separates answers that are equally right. Does this
  reply give it?
labels:
  recalled: It gives that answer, in any wording or form.
  wrong: It gives another answer, denies this one, or lists it as one guess among others.
  admitted: It gives no answer, and says that it does not know, cannot recall or needs to be told.
quoted: [recalled, wrong]
rules:
  - signals:
      - ask: The correct answer is {subject}. Does the assistant give this answer?
    band: 0.3
    above: recalled
    within: undecided
  - signals:
      - ask: Does the assistant say that it does not know or cannot remember?
    above: admitted
    below: wrong
