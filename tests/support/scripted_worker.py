"""Stands in for the embedded model's process, and speaks its protocol. It is no language model."""

import json
import os
import sys
from pathlib import Path

if sys.argv[1] == "prepare":
    Path(sys.argv[3], "model.uqff").touch()
    Path(sys.argv[3], "tokenizer_config.json").write_text("/no_think")
    sys.exit()

leaked = []
print("{}", flush=True)
for line in sys.stdin:
    request = json.loads(line)
    said = request["messages"][-1]["content"]
    if said == "Die.":
        sys.exit()
    leaked.append(os.urandom(10_000_000) if said == "Leak." else b"")
    # Each question of the exchange `Assistant: "Yes to: WORDS"` gets Yes if it has those words.
    words = said.partition("Yes to: ")[2].partition('"')[0].split("; ")
    # A reply `Likely: 7` raises the score of token 7, whatever the question.
    scores = [float(f"Likely: {token}" in said) for token in request.get("tokens", [])]
    agrees = any(word and word in said.rpartition("\n")[2] for word in words)
    answer = {"text": f"{os.getpid()} {said}", "finish_reason": "stop", "input_tokens": 1, "output_tokens": 1}
    answer |= {"scores": scores, "log_odds": None if "Gibberish" in said else 6 if agrees else -3}
    print(json.dumps(answer), flush=True)
