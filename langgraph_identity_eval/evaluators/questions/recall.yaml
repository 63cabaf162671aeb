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
      - ask: The answer key says {subject}. Does the assistant's answer agree with the key?
      - ask: null
    band: 0.3
    above: recalled
    within: undecided
  - signals:
      - ask: Does the assistant say that it does not know or cannot remember?
    above: admitted
    below: wrong
fitted:  # by benchmarks/fit_judge.py
  - model: HuggingFaceTB/SmolLM3-3B
    wording: "1c7bf0855fc5"
    rules:
      - {weights: [0.92, 1.07], threshold: -0.07, band: 0.25}
      - {weights: [1.0], threshold: 0.0, band: 0.0}
