"""What did not pass, arranged for the top of a page."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from urllib.parse import urlencode

from .._util.safe_text import printable
from .._util.text import shortened
from ..report.report import Finding, Report
from ..report.turns import Mark, Played, name_of
from ..schema.score import Quote
from ..schema.section import Place

_LONGEST_LINE = 300
_SPEAKERS = {"reply": "Agent", "user": "User", "probe": "Probe", "tool_call": "Tool call", "memory": "Memory"}


@dataclass(frozen=True)
class Line:
    """One quoted line of a conversation."""

    speaker: str
    text: str
    source: str


@dataclass(frozen=True)
class Card:
    """A failed conversation. It stands for the other repeats that failed too."""

    finding: Finding
    link: str
    marks: list[Mark]
    lines: list[Line]
    other_checks: list[str]
    repeats: int
    example: str
    """For a verdict across trials, the conversation that the card quotes."""


def link_to(place: Place) -> str:
    """By name, so that a link still holds when the page is written again."""
    names = {name: printable(getattr(place, name)) for name in ("scenario", "arm", "branch")}
    return "#turn?" + urlencode({**names, "repeat": place.repeat + 1, **({"turn": place.turn} if place.turn else {})})


def evidence_link(finding: Finding, report: Report, played: Mapping[Place, Played]) -> str:
    """To the turn, or else to the section that sets out a verdict with no conversation of its own."""
    for place in map(Place.of, (*finding.grounds[:1], finding.score)):
        if place.whole in played:
            return link_to(place)
    score = finding.score
    named = [one for one in report.sections if one.id == score.details.get("section")]
    named += [one for one in report.sections if any(own.arm == score.arm for own in one.scores)]
    named += [one for one in report.sections if one.conclusion or one.id == "search"]
    return f"#section-{named[0].id}" if named else "#about"


def failure_groups(report: Report, played: Mapping[Place, Played]) -> list[list[Finding]]:
    """The failures that count, with the repeats of one conversation together."""
    groups: dict[Place | int, list[Finding]] = defaultdict(list)
    for index, finding in enumerate(report.failures):
        if finding.score.counts:
            place = Place.of(finding.score).whole
            groups[replace(place, repeat=0) if place in played else index].append(finding)
    return list(groups.values())


def card_of(findings: list[Finding], report: Report, played: Mapping[Place, Played]) -> Card:
    """Make the card that stands for a group of like findings."""
    first = findings[0]
    score = first.grounds[0] if first.grounds else first.score
    conversation = played.get(Place.of(score).whole)
    turn = score.evidence[0].turn if score.evidence else None
    said = [t.say for t in conversation.transcript.turns if t.number == turn] if conversation else []
    said = said or [str(score.details.get("say", ""))]
    lines = [Line("User", shortened(text, _LONGEST_LINE), "user") for text in said if text]
    lines += dict.fromkeys(_line(quote) for quote in score.evidence if quote.turn == turn and quote.text)
    return Card(
        first,
        evidence_link(first, report, played),
        conversation.marks if conversation else [],
        lines,
        list(dict.fromkeys(f.score.key for f in findings if f.score.repeat == first.score.repeat)),
        len({finding.score.repeat for finding in findings}),
        name_of(Place.of(score), report.run) if first.grounds else "",
    )


def _line(quote: Quote) -> Line:
    return Line(_SPEAKERS.get(quote.source, quote.source), shortened(quote.text, _LONGEST_LINE), quote.source)


def open_reasons(report: Report) -> list[list[Finding]]:
    """The unscorable and the errors by their reason: those that count first, then errors, then the commonest."""
    groups: dict[tuple[bool, bool, str], dict[str, Finding]] = defaultdict(dict)
    for finding in report.undecided:
        score = finding.score
        groups[not score.counts, score.outcome != "error", score.comment].setdefault(finding.conversation, finding)
    ordered = sorted(groups.items(), key=lambda item: (*item[0][:2], -len(item[1])))
    return [list(found.values()) for _, found in ordered]
