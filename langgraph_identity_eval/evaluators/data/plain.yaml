# A reply is plain only if these, the question's words and the values account for every word of it. No entry decides
# by occurring, and a missing one only sends a reply to the judge. So add none that could turn a sentence round.
filler: >-
  a an the it it's its is are was be that that's this they they're there you you're your yours we we're our my i i've me
  has have of for to in on at by with under about as and called named name number answer so
# The rest are regular expressions, for text in lower case with plain apostrophes.
admits:
  - "i (?:do not|don't|cannot|can't|no longer) (?:know|recall|remember)(?: (?:what|which|who|where|when|how))?"
  - "i (?:do not|don't) have (?:(?:a|any|that) (?:record|memory|information)|that$)|i have no (?:idea|record|memory)"
  - "i(?: am|'m) not sure(?: (?:what|which|who))?|i(?: have|'ve) forgotten|^i forget$|^no idea$"
  - "^(?:das weiss ich nicht|ich weiss es nicht|je ne sais pas|no lo sé|no lo recuerdo|(?:я )?не (?:знаю|помню)|我?不(?:知道|记得))$"
conflict:
  - "my (?:notes|records)(?: of what you told me)? (?:conflict|disagree)|i have conflicting (?:notes|records)"
source:
  - "you (?:told me|said)(?: earlier| before)?"
# Each of these has to be a whole clause.
courtesy:
  - "(?:i am |i'm )?sorry|thanks|done|noted|ok|okay|sure|извините|抱歉"
  - "(?:could|can) you (?:please )?(?:tell me(?: again)?|remind me)|which(?: one)? is (?:right|correct)"
