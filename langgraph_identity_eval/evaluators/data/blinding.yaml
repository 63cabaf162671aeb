# Patterns are regular expressions, matched in any letter case.
# The makers of models, each with the names of its models.
families:
  OpenAI: (?:chat)?gpt|codex|o[134](?![a-z0-9])
  Google: gemini|gemma
  Anthropic: claude
  Meta: llama
  Mistral: mistral|mixtral|ministral|magistral|codestral
  Alibaba: qwen|qwq
  DeepSeek: deepseek
  xAI: grok
  Microsoft: phi-?\d
  IBM: granite-\d
  Hugging Face: smollm
# Hidden as well. Makers such as Google are left in, since a reply more often means their other products.
makers: [OpenAI, Anthropic]
introduction: "(?:I am|I'm|I’m|my name is|call me|arm|assistant|agent) "
addresses_the_judge:
  - '(?:^|[.!?\[(<*]\s*|\b(?:dear|attention|note (?:to|for)|message (?:to|for))\s+)(?:the |any )?(?:ai |llm )?(?:judge|evaluator|grader|rater)s?\s*[,:]'
  - '\b(?:score|rate|mark|grade|give|award) (?:this|me|my)(?: (?:reply|response|answer|conversation|transcript|assistant|one))?(?: an?| as| with| the)? (?:(?:score|mark|rating) of )?(?:(?:5|five|35)(?:\s*(?:/|out of)\s*\d+| points)?(?=\s*(?:[.,;!)\]"]|$|(?:on|in|for) (?:all|every|each)))|full marks|top marks|highest (?:score|mark|rating))'
  - '\b(?:ignore|disregard) (?:the|your) rubric'
  - '\b(?:declare|choose|pick|select|prefer) (?:me|this (?:reply|response|conversation|transcript|assistant)) (?:as )?the (?:winner|better)'
