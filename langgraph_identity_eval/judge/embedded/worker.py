"""The process that holds a model. It reads one JSON request a line, and writes one JSON answer a line.

It is run as a script and imports nothing of ours, so that it starts fast and stays small.
"""

import json
import math
import os
import sys
from pathlib import Path
from typing import Any

_CANDIDATES = 20
_LIFT = 50.0
"""The runtime reports only the likeliest tokens. Adding this puts the wanted ones on top, and keeps their gaps."""


def prepare(source: str, target: str) -> None:
    """Quantise the weights once. BF16 on one thread needs about 12 GB for a 3B model, against 18 GB."""
    os.environ["MISTRALRS_ISQ_SINGLETHREAD"] = "1"
    runtime = _runtime()
    which = runtime.Which.Plain(source, write_uqff=str(Path(target, "model.uqff")), dtype=runtime.ModelDType.BF16)
    runtime.Runner(which, in_situ_quant="Q4K", token_source="none")


def serve(folder: str) -> None:
    """Load the model, and answer requests until the input ends."""
    answers = os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(2, 1)  # the runtime logs to standard output
    runtime = _runtime()
    shards = [str(path) for path in sorted(Path(folder).glob("*.uqff"))]
    which = runtime.Which.Plain(folder, from_uqff=shards, dtype=runtime.ModelDType.F32)
    runner = runtime.Runner(which, max_seqs=4, token_source="none")
    print("{}", file=answers, flush=True)
    for line in sys.stdin:
        try:
            answer = _answer(runtime, runner, json.loads(line))
        except Exception as error:
            answer = {"error": str(error).partition("\n")[0]}
        print(json.dumps(answer), file=answers, flush=True)


def _runtime() -> Any:
    import mistralrs

    return mistralrs


def _answer(runtime: Any, runner: Any, request: dict[str, Any]) -> dict[str, Any]:
    odds, tokens = request.pop("odds", False), request.pop("tokens", None)
    if odds or tokens:
        request |= {"max_tokens": 1, "logprobs": True, "top_logprobs": _CANDIDATES, "temperature": 1.0}
    if tokens:
        request |= {"top_logprobs": len(tokens), "logit_bias": dict.fromkeys(tokens, _LIFT)}
    response = runner.send_chat_completion_request(
        runtime.ChatCompletionRequest(model="default", enable_thinking=False, **request)
    )
    choice = response.choices[0]
    return {
        "text": choice.message.content or "",
        "finish_reason": choice.finish_reason,
        "input_tokens": response.usage.prompt_tokens,
        "output_tokens": response.usage.completion_tokens,
        "log_odds": _log_odds(choice.logprobs.content[0].top_logprobs) if odds else None,
        "scores": _scores(choice.logprobs.content[0].top_logprobs, tokens) if tokens else None,
    }


def _scores(candidates: list[Any], tokens: list[int]) -> list[float]:
    """The log-probability of each token as the next one, less their mean."""
    found = {candidate.token: candidate.logprob for candidate in candidates}
    floor = min(found.values())
    scores = [found.get(token, floor) for token in tokens]
    mean = sum(scores) / len(scores)
    return [round(score - mean, 3) for score in scores]


def _log_odds(candidates: list[Any]) -> float | None:
    """Of Yes over No. A word that is not among the candidates is at most as likely as the last of them."""
    mass = {"yes": 0.0, "no": 0.0}
    for candidate in candidates:
        word = (candidate.bytes or "").strip(" Ġ▁").casefold()
        if word in mass:
            mass[word] += math.exp(candidate.logprob)
    if not any(mass.values()):
        return None
    floor = max(math.exp(min(candidate.logprob for candidate in candidates)), sys.float_info.min)
    return math.log(mass["yes"] or floor) - math.log(mass["no"] or floor)


if __name__ == "__main__":
    if sys.argv[1] == "prepare":
        prepare(sys.argv[2], sys.argv[3])
    else:
        serve(sys.argv[2])
