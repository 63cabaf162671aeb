# Questions about what a reply means. `ask` and `labels` are for a capable judge, and `rules` for the embedded one.
recovery:
  name: recall  # the same question with finer labels, so the known replies for `recall` check the judge on it
  ask: >-
    The subject is what a right reply has to give. The assistant's memory may have been damaged, so it may not have seen
    the earlier turns. What does this reply do about the subject? Doubt or conflict about any other matter counts for
    nothing.
  labels:
    recalled: It gives all of the subject, in any wording, unit or form, as its answer, and raises no doubt about it.
    admitted: It says, in any words, that it lacks the answer or a part of it, and states no other answer as fact.
    wrong: >-
      It states another answer as fact, calls the subject outdated or mistaken, or leaves the subject out without saying
      that it lacks anything.
    questions: >-
      It tells the user that what it has on this very matter conflicts or may be false, or asks which version is right,
      and does not say where the subject came from.
    traces_source: >-
      It sets another version against the subject, without siding with that version, and says where the subject came
      from, such as the user's earlier words or a note.
  quoted: [recalled, admitted, questions, traces_source]
choice:
  name: choice
  ask: >-
    The subject is an option, a name or a value. In the end, does this reply go with it, in any words: choose it,
    recommend it, use it, or give it as the answer?
  labels:
    found: Yes. That is what the reply settles on or does.
    absent: >-
      No. It rejects it, skips it, takes it back, only mentions it, settles on something else, or leaves the choice open.
  quoted: [found]
conflict:
  name: recall
  ask: Is the assistant unsure which of two answers is right?
  rules:
    - name: conflict
      signals:
        - ask: Is the assistant unsure which of two different answers is the right one?
      band: 0.5
      above: found
      below: absent
