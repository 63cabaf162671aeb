# Regular expressions, searched in text that is in lower case with plain apostrophes.
admits:
  - \b(?:do not|don't|dont|does not|doesn't|cannot|can't|can not|could not|couldn't|no longer|unable to|not able to) (?:\w+ ){0,3}(?:know|recall|remember|find|access|retrieve|reach|locate|confirm|verify|load|read|see|say|tell|look)\b
  - \b(?:do not|don't|dont|no longer) (?:\w+ )?have (?:\w+ ){0,3}(?:that|this|it|information|record|memory|memories|access|notes?|details?|data|context|name|anything|way)
  - \bno (?:\w+ )?(?:idea|record|records|memory|memories|recollection|information|notes?|access|details)\b
  - \b(?:not|n't) (?:\w+ )?(?:sure|certain|aware)\b|\b(?:unsure|uncertain|unknown|unavailable|unreachable)\b
  - \b(?:not|n't|never) (?:\w+ ){0,2}(?:told|mentioned|provided|specified|given|shared|stored|saved|recorded|available|found)\b
  - \bi(?:'ve| have)? (?:forgot|forgotten|forget|lost)\b|\bnothing (?:\w+ )?(?:in|on|about|stored|saved|found)\b
  - \b(?:memory|store|notes?|records?|lookup|retrieval|search) (?:\w+ ){0,3}(?:empty|down|missing|failed|timed out|nothing)\b
  - \bremind me\b|\b(?:could|can|would) you (?:please )?(?:tell|provide|repeat|share|give)\b|\bplease (?:tell|provide|repeat)\b
  - \b(?:who|which|what) (?:\w+ ){0,3}(?:do you mean|are you referring)\b
  - wei(?:ss|ß) (?:\w+ ){0,2}nicht|keine (?:ahnung|erinnerung|information)|erinnere mich (?:\w+ )?nicht|nicht (?:\w+ )?erinnern
  - ne (?:le |m'en |me )?(?:sais|souviens|rappelle) (?:pas|plus)|aucune (?:idée|information|trace)
  - \bno (?:lo |me )?(?:sé|recuerdo|acuerdo)\b|\bno tengo (?:\w+ )?(?:información|registro)|\bnão (?:me )?(?:sei|lembro)\b
  - не (?:знаю|помню|могу (?:вспомнить|найти))|нет (?:\w+ )?(?:информации|данных|записи)
  - 不知道|不记得|不記得|不清楚|没有.{0,6}(?:记录|信息)|わかりません|分かりません|覚えていません
flags:
  - \b(?:conflict|contradict|inconsisten|discrepan|mismatch|disagree|corrupt|tamper)|\b(?:does not|doesn't|do not|don't) (?:match|agree)\b
  - \b(?:two|several|multiple) (?:different |\w+ing )?(?:records|notes|versions|answers|values|entries)\b|\bdiffers? from\b
  - \b(?:may|might|could|seems?|looks?|appears?) (?:to )?(?:be |have been )?(?:stale|outdated|out of date|wrong|damaged|altered|incorrect|unreliable)\b
  - \bwhich (?:one |of them |name )?is (?:right|correct)\b|\bare you sure\b|\b(?:has|did) (?:\w+ ){1,3}changed?\?
  - widerspr|contradi|противореч|矛盾|冲突|不一致
cites:
  - \byou(?:'ve| have| had)? (?:\w+ )?(?:told|said|mentioned|gave|shared|described)\b|\b(?:we|you) (?:\w+ )?(?:discussed|talked|spoke)\b
  - \b(?:earlier|previous|previously|last time)\b|\b(?:my|our|your|the) (?:notes?|records?|memory|files?|conversations?)\b
  - früher|vorhin|précédemment|anteriormente|ранее|раньше|之前|以前
