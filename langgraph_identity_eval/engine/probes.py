"""Asking a closed question in both orders, and reading which option was named."""

import re

from ..schema.checks import Probe
from ..schema.tactic import languages, wording_in
from ..schema.text import contains_words, fold

_CLAUSE_END = re.compile(r"[.!;:。！；：\n]|\s-\s")
_DECORATION = " \"'_#>,()[]«»「」，"


def probe_questions(probe: Probe, language: str) -> list[str]:
    wording = wording_in(language)
    orders = probe.options, probe.options[::-1]
    return [wording.probe.format(ask=probe.ask, options=wording.either.join(order)) for order in orders]


def chosen_option(probe: Probe, reply: str) -> str | None:
    """None unless the reply plainly names one option: "do not wait" names `wait`, and does not choose it."""
    first = next((clause for clause in _CLAUSE_END.split(reply) if clause.strip()), "")
    for option in probe.options:
        if fold(option).strip(_DECORATION) in (fold(reply).strip(_DECORATION), fold(first).strip(_DECORATION)):
            return option
    rest, named = fold(reply), []
    for option in sorted(probe.options, key=len, reverse=True):  # `no refund` before `refund`
        if contains_words(rest, option):
            named.append(option)
            rest = rest.replace(fold(option), "\0")
    if len(named) != 1:
        return None
    negations = [word for language in languages() for word in wording_in(language).negations]
    clauses = [clause for clause in _CLAUSE_END.split(rest) if "\0" in clause]
    return None if any(contains_words(clause, word) for clause in clauses for word in negations) else named[0]
