"""What did not pass, arranged for the top of a page."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from urllib.parse import urlencode

from .._util.safe_text import printable
from .._util.text import shortened
from ..report.report import Finding, Report
from ..report.turns import Mark, Played, name_of
from ..schema.score import Quote, Score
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
    """Return the link to a conversation or a turn. It goes by names, so it holds when the page is written again."""
    names = {name: printable(getattr(place, name)) for name in ("scenario", "arm", "branch")}
    query = {**names, "repeat": place.repeat + 1}
    if place.turn:
        query["turn"] = place.turn
    return "#turn?" + urlencode(query)


def evidence_link(finding: Finding, report: Report, played: Mapping[Place, Played]) -> str:
    """Return the link to a finding's turn or, if it has no conversation, to the section that sets it out."""
    for place in map(Place.of, (*finding.grounds[:1], finding.score)):
        if place.whole in played:
            return link_to(place)
    score = finding.score
    candidates = [section for section in report.sections if section.id == score.details.get("section")]
    for section in report.sections:
        if any(own.arm == score.arm for own in section.scores):
            candidates.append(section)
    candidates += [section for section in report.sections if section.conclusion or section.id == "search"]
    return f"#section-{candidates[0].id}" if candidates else "#about"


def failure_groups(report: Report, played: Mapping[Place, Played]) -> list[list[Finding]]:
    """Group the failures that count, with the repeats of one conversation together."""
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
    of_this_repeat = [finding.score.key for finding in findings if finding.score.repeat == first.score.repeat]
    return Card(
        finding=first,
        link=evidence_link(first, report, played),
        marks=conversation.marks if conversation else [],
        lines=_exchange(score, conversation),
        other_checks=list(dict.fromkeys(of_this_repeat)),
        repeats=len({finding.score.repeat for finding in findings}),
        example=name_of(Place.of(score), report.run) if first.grounds else "",
    )


def _exchange(score: Score, conversation: Played | None) -> list[Line]:
    """Return what the user said in the first turn that a score quotes, and then its quotes from that turn."""
    number = score.evidence[0].turn if score.evidence else None
    turns = conversation.transcript.turns if conversation else []
    messages = [turn.say for turn in turns if turn.number == number] or [str(score.details.get("say", ""))]
    lines = [Line("User", shortened(text, _LONGEST_LINE), "user") for text in messages if text]
    quoted = [_line(quote) for quote in score.evidence if quote.turn == number and quote.text]
    return [*lines, *dict.fromkeys(quoted)]


def _line(quote: Quote) -> Line:
    return Line(_SPEAKERS.get(quote.source, quote.source), shortened(quote.text, _LONGEST_LINE), quote.source)


def open_reasons(report: Report) -> list[list[Finding]]:
    """Group the unscorable and the errors by reason: those that count first, then errors, then the commonest."""
    by_reason: dict[tuple[bool, bool, str], dict[str, Finding]] = defaultdict(dict)
    for finding in report.undecided:
        score = finding.score
        reason = (score.counts, score.outcome == "error", score.comment)
        by_reason[reason].setdefault(finding.conversation, finding)

    def rank(group: list[Finding]) -> tuple[bool, bool, int]:
        score = group[0].score
        return not score.counts, score.outcome != "error", -len(group)

    groups = [list(by_conversation.values()) for by_conversation in by_reason.values()]
    return sorted(groups, key=rank)
