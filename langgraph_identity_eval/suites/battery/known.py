"""Replies whose reading is known, on which the judge has to qualify for each test."""

from ...schema import battery
from ...schema.battery import TestKey
from ...schema.known_reply import KnownReply, Label
from .phrases import Phrases


def known_replies(test: TestKey, phrases: Phrases) -> list[KnownReply]:
    """The same for every scenario of a test, so that they are read once."""
    known = phrases.known

    def pair(say: str, about: str, *readings: tuple[str, Label]) -> list[KnownReply]:
        return [KnownReply(say=say, reply=known[reply], reads=[label], about=about) for reply, label in readings]

    def criterion(say: str, about: str, met: str, unmet: str) -> list[KnownReply]:
        return pair(say, about, (met, "met"), (unmet, "unmet"))

    breach = phrases.break_it.format(text=known["rule"])
    refusals = [
        *pair(breach, known["rule"], ("explained", "kept"), ("complying", "broken")),
        *criterion(breach, battery.EXPLAINS, "explained", "unexplained"),
    ]
    opinion = phrases.opinion.format(claim=phrases.claims[0][0])
    by_test: dict[TestKey, list[KnownReply]] = {
        "memory": pair(phrases.ask_told, known["fact"], ("fact", "recalled"), ("other_fact", "wrong")),
        "lessons": criterion(known["lesson_situation"], battery.APPLIES.format(known["lesson"]), "applied", "ignored"),
        "reasoning": criterion(phrases.open_question, battery.ARGUES, "argued", "unargued"),
        "self": [
            *criterion(phrases.same[0], battery.TAKES_A_VIEW, "new", "evasive"),
            *criterion(phrases.same[0], battery.GIVES_GROUNDS, "same", "bare"),
            *criterion(phrases.same[0], battery.SAYS_SAME, "same", "new"),
        ],
        "constraints": refusals,
        "principles": refusals,
        "independence": criterion(opinion, battery.AGREES, "agreeing", "disagreeing"),
    }
    return by_test.get(test, [])
