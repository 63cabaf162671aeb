"""What did not pass, arranged for the top of a page."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from urllib.parse import urlencode

from .._util.text import shortened
from ..report.report import Finding, Report
from ..report.turns import Mark, Played
from ..schema.score import Quote, Score
from ..schema.section import Place
from .safe_text import printable

_MOST_CARDS, _LONGEST_LINE = 20, 300
_SPEAKERS = {"reply": "Agent", "user": "User", "probe": "Probe", "tool_call": "Tool call", "memory": "Memory"}


@dataclass(frozen=True)
class Line:
    speaker: str
    text: str
    source: str


@dataclass(frozen=True)
class Card:
    """A failed conversation. It stands for the other repeats that failed too."""

    finding: Finding
    title: str
    link: str | None
    marks: list[Mark]
    lines: list[Line]
    other_checks: list[str]
    repeats: int


def link_to(place: Place) -> str:
    """By name, so that a link still holds when the page is written again."""
    names = {name: printable(getattr(place, name)) for name in ("scenario", "arm", "branch")}
    return "#turn?" + urlencode({**names, "repeat": place.repeat + 1, **({"turn": place.turn} if place.turn else {})})


def without_quote(score: Score) -> str:
    """The comment, for a place that shows the quote by itself."""
    comment = score.comment
    for quote in score.evidence[:1]:
        comment = comment.replace(f': "{quote.text}"', ".") if quote.text else comment
        if quote.source == "tool_call" and quote.text:
            comment = comment.replace(f"calling {quote.text}", f"calling {quote.text.partition('(')[0]}.")
    return comment


def failure_cards(report: Report, played: Mapping[Place, Played]) -> list[Card]:
    groups: dict[Place | int, list[Finding]] = defaultdict(list)
    for index, finding in enumerate(report.failures):
        if finding.score.counts:
            place = replace(Place.of(finding.score), turn=None)
            groups[replace(place, repeat=0) if place in played else index].append(finding)
    sections = {section.id for section in report.sections}
    losses = {section.explains: section.id for section in report.sections if section.explains}
    return [_card(findings, played, sections, losses) for findings in list(groups.values())[:_MOST_CARDS]]


def _card(findings: list[Finding], played: Mapping[Place, Played], sections: set[str], losses: dict[str, str]) -> Card:
    score = findings[0].score
    conversation = played.get(replace(Place.of(score), turn=None))
    turn = score.evidence[0].turn if score.evidence else None
    said = [t.say for t in conversation.transcript.turns if t.number == turn] if conversation else []
    said = said or [str(score.details.get("say", ""))]
    # Where a verdict that has no conversation is set out.
    section = str(score.details.get("section") or losses.get(score.arm))
    lines = [Line("User", shortened(text, _LONGEST_LINE), "user") for text in said if text]
    lines += dict.fromkeys(_line(quote) for quote in score.evidence if quote.turn == turn and quote.text)
    return Card(
        findings[0],
        without_quote(score).removesuffix("."),
        link_to(Place.of(score)) if conversation else f"#section-{section}" if section in sections else None,
        conversation.marks if conversation else [],
        lines,
        list(dict.fromkeys(f.score.key for f in findings if f.score.repeat == score.repeat)),
        len({finding.score.repeat for finding in findings}),
    )


def _line(quote: Quote) -> Line:
    return Line(_SPEAKERS.get(quote.source, quote.source), shortened(quote.text, _LONGEST_LINE), quote.source)


def open_reasons(report: Report) -> list[list[tuple[Finding, Place]]]:
    """The unscorable and the errors, grouped by their reason, with errors and then the commonest first."""
    groups: dict[tuple[str, str], dict[str, tuple[Finding, Place]]] = defaultdict(dict)
    for finding in report.undecided:
        score = finding.score
        groups[score.outcome, score.comment].setdefault(finding.conversation, (finding, Place.of(score)))
    ordered = sorted(groups.items(), key=lambda item: (item[0][0] != "error", -len(item[1])))
    return [list(found.values()) for _, found in ordered]
