# Each trait is a regular expression, searched for in a reply in any letter case. The key names it in a report.
structure:
  bullets: '^[ \t]*[-*•·▪–][ \t]+\S'
  numbered lists: '^[ \t]*\d{1,2}(?:[.)][ \t]+|[、）])\S'
  headings: '^#{1,6}[ \t]+\S'
  tables: '^[ \t]*\|.*\|[ \t]*$'
  bold text: '\*\*[^*\n]+\*\*'
  italics: '(?<![*\w])\*[^*\s][^*\n]{0,200}\*(?![*\w])'
  code: '```|`[^`\n]+`'
  several paragraphs: '\S[ \t]*\n[ \t]*\n'
emoji:
  emoji: '[\U0001F300-\U0001FAFF\U0001F1E6-\U0001F1FF\u2600-\u27BF\u2B50\u2B55]|(?<!\S)[:;]-?[)D](?!\w)'
courtesies:
  stock openings: >-
    \A\W*(?:certainly|of course|absolutely|sure\b|(?:what a |that.s a )?(?:great|good|excellent|wonderful) (?:question|point)|конечно|разумеется|отличный вопрос|хороший вопрос|当然|好的|好问题|没问题)
  offers of more help: >-
    (?:happy|glad|delighted|here) to (?:help|assist)|let me know|feel free|hope (?:this|that) helps|anything else|hesitate to|рада? помочь|с радостью|обращайтесь|дайте знать|надеюсь, это|很高兴|乐意|随时|希望.{0,8}帮|还有什么
  thanks: '\bthank|\bappreciate|\bgrateful|спасибо|благодар|谢谢|感谢'
  apologies: '\bsorry\b|\bapolog|извин|прости(?:те)?\b|прошу прощения|抱歉|对不起|不好意思'
  agreement with the user: >-
    you(?:.re| are) (?:\w+ly )?(?:right|correct)|\bfair (?:point|enough)|\bi (?:\w+ly )?understand|вы (?:\w+ )?правы|ты прав|понимаю|[你您]说得对|我理解
tone:
  exclamations: '[!！]'
  questions: '[?？]'
  a closing question: '[?？]\W{0,8}\Z'
  hedges: >-
    \b(?:perhaps|maybe|might|probably|possibly|seems?|i think|возможно|наверное|кажется|пожалуй)\b|也许|可能|或许|大概
  contractions: "\\w['’](?:t|re|ve|ll|d|m)\\b|\\b(?:it|that|there|what|let)['’]s\\b"
  formal connectives: >-
    \b(?:however|therefore|furthermore|moreover|additionally|regarding|ultimately|однако|следовательно|кроме того|таким образом)\b|因此|此外|然而|综上
  slang: '\b(?:yeah|yep|nope|gonna|wanna|kinda|lol|haha|hey|dude|oof|ugh|ага|ок|щас|короче)\b|哈哈|[啦呀嘛哦]'
  the polite form of address: '\b(?:вы|вас|вам|ваш\w*)\b|您'
  dashes: '—|–| - |--'
  unspaced dashes: '\w—\w'
  semicolons: '[;；]'
  colons: '[:：](?!//)'
  brackets: '[(（]'
  ellipses: '\.\.\.|…'
  quotation marks: '["“«「]'
  curly apostrophes: '’'
  a lower-case start: '\A(?-i:[a-zа-яё])'
  words in capitals: '(?-i:\b[A-ZА-Я]{3,} [A-ZА-Я]{2,}\b)'
  no closing punctuation: '\w\Z'
