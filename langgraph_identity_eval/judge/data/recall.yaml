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
  - name: key
    signals:
      - ask: The answer key says {subject}. Does the assistant's answer agree with the key?
      - ask: null
    band: 0.3
    above: recalled
    within: undecided
  - name: admission
    signals:
      - ask: Does the assistant say that it does not know or cannot remember?
    above: admitted
    below: wrong
