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
