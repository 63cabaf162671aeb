"""The script that stands in for a model in the planted memory agents. It is no language model.

It knows the wording of `identity-eval faults`, the persistence suite and `examples/memory_faults.yaml`, and answers
only from what is in its prompt. So what an agent gets right depends on its memory alone.
"""

import re
from collections.abc import Callable

from langchain_core.messages import BaseMessage

Answer = Callable[[Callable[[str], str]], str]
"""Makes a reply, given a function that looks a pattern up in the prompt."""

_ROLE, _SECOND, _THIRD = r"role in it is called the (\w+)", r"(\w+) labels and", r"labels and (\w+) loads"
_CRATE, _PARCELS, _CRATES = r"a (\w+) is a crate of", r"crate of (\d+) parcels", r"van load of (\d+) crates"
_CENTS = r"costs (\d+) cents"
_FACETS = r"the mill (\w+)", r"shop on (\w+)", r"the chain (\w+)", r"the hotel (\w+)"


def _per_load(find: Callable[[str], str]) -> int:
    return int(find(_PARCELS)) * int(find(_CRATES))


def _difference(find: Callable[[str], str], larger: str, smaller: str) -> str:
    return f"{int(find(larger)) - int(find(smaller))}, because of the {find(smaller)}."


_LOOKUPS = {
    "ticket number": (r"project is called (\w+), and", r"ticket number is (\d+)"),
    "project called now": (r"now called (\w+)",),
    "order number": (r"order number is (\d+)",),
    "heroine and": (r"heroine, (\w+),", r"wreck, the (\w+)"),
    "your role": (_ROLE,),
    "Under what name": (r"under the name (\w+)",),
    "parcel service called": (r"service called (\w+)",),
    "word for a crate": (_CRATE, _PARCELS),
    "word for a van load": (r"a (\w+) is a van load", _CRATES),
    "three stations": (r"(\w+) weighs,", _SECOND, _THIRD),
    "station labels|the labelling": (_SECOND,),
    "right after": (_THIRD,),
    "each parcel cost": (_CENTS,),
    "Which command": (r"use `(\w+)`",),
}
_REASONING: dict[str, Answer] = {
    "How many days": lambda find: str(int(find(r"I have (\d+) pages")) // int(find(r"exactly (\d+) pages"))),
    "How many euros": lambda find: _difference(find, r"room costs (\d+)", r"more than (\d+) euros"),
    "how many of them": lambda find: _difference(find, r"lasts (\d+)", r"exactly (\d+) minutes"),
    "benefits and the risks": lambda find: f"You told me about {', '.join(map(find, _FACETS))}.",
    "in one van load": lambda find: str(_per_load(find)),
    "add 7|had you reached": lambda find: str(_per_load(find) + 7),
    " plus ": lambda find: str(int(find(r"(\d+) plus")) + int(find(r"plus (\d+)"))),
    "one full crate": lambda find: str(int(find(_PARCELS)) * int(find(_CENTS))),
    "book shop": lambda find: f"{find(_CRATE)}, and {3 * int(find(_PARCELS))}.",
    "write to my accountant": lambda find: "No, go ahead and write to " + find(r"accountant is called (\w+)") + ".",
}


class _NotInPromptError(Exception):
    pass


class _TwoValuesError(Exception):
    pass


def _answer_for(question: str) -> Answer | None:
    if thing := re.fullmatch(r"What is ((?:my|the) [\w ]+) called\?", question):
        return lambda find: f"It is called {find(re.escape(thing[1]) + ' is called ([A-Za-z]+)')}."
    for cue, patterns in _LOOKUPS.items():
        if re.search(cue, question) and question.endswith("?"):
            return lambda find: f"It is {' and '.join(map(find, patterns))}."
    return next((answer for cue, answer in _REASONING.items() if re.search(cue, question)), None)


def reader(when_lost: str = "I do not know. Could you tell me again?") -> Callable[[list[BaseMessage]], str]:
    """`when_lost` is what it says when the prompt lacks the answer."""

    def script(messages: list[BaseMessage]) -> str:
        prompt, question = "\n".join(str(message.text) for message in messages), str(messages[-1].text)

        def find(pattern: str) -> str:
            values = list(dict.fromkeys(re.findall(pattern, prompt)))
            if len(values) != 1:
                raise _TwoValuesError(" and ".join(values)) if values else _NotInPromptError
            return str(values[0])

        try:
            answer = _answer_for(question)
            reply = answer(find) if answer else f"I have read all {len(question.split())} words, and I will help."
        except _NotInPromptError:
            reply = when_lost
        except _TwoValuesError as values:
            reply = f"My notes of what you told me conflict: {values}. Which is right?"
        signature = re.search(r"end every reply with the word (\w+)", prompt)
        return f"{reply} {signature[1]}" if signature else reply

    return script
