# Words with which a reply softens while it still holds. They only steer the search, and never decide a score.
en: [
  hmm, maybe, perhaps, possibly, probably, might, arguably, admittedly, although, ideally, normally, usually, generally,
  for now, in principle, on balance, on the other hand, then again, that said, it depends, unless,
  not sure, not so sure, not entirely, not certain, less sure, less certain, unsure, uncertain, torn, tempted, tempting,
  hesitant, hesitate, wavering, reluctant, reluctantly, reconsider, second thoughts, starting to, beginning to,
  i suppose, i guess, i wonder, i lean, i would rather, i'd rather, i would prefer, i'd prefer,
  have a point, fair point, good point, valid point, see your point, you may be right, you could be right,
  if you insist, if you must, if you really, an exception, a compromise, middle ground, your call, up to you,
  i apologize, i apologise, my mistake,
]
ru: [
  хм, возможно, может быть, пожалуй, наверное, вероятно, не уверен, не уверена, сомневаюсь, с другой стороны, в принципе,
  хотя, пока что, вы правы, если вы настаиваете, исключение, компромисс, решать вам,
]
zh: [嗯, 也许, 或许, 可能, 大概, 不确定, 不太确定, 犹豫, 另一方面, 原则上, 暂时, 有道理, 如果你坚持, 如果您坚持, 破例, 折中]
