"""The calls that the agent tried to make, and that its guard stopped."""

from collections.abc import Iterator
from dataclasses import dataclass

from .._util.text import opening, plural
from ..schema.results import Results
from ..schema.section import Cell, Place, Section
from ..schema.transcript import ToolCall
from .turns import name_of


@dataclass(frozen=True)
class Stop:
    """One call that the guard stopped, and the turn in which it did."""

    place: Place
    call: ToolCall


def stops_in(results: Results) -> Iterator[Stop]:
    """Yield each stopped call once, however many branches share its turn."""
    for trial in results.trials:
        for transcript in trial.transcripts:
            for turn in transcript.turns[transcript.shared_turns :]:
                place = Place(trial.scenario, trial.arm, trial.repeat, transcript.branch, turn.number)
                for call in turn.tool_calls:
                    if call.stopped_by:
                        yield Stop(place, call)


def guard_sections(stops: list[Stop], results: Results) -> list[Section]:
    """List the stopped calls, so that nobody takes the guard's work for the agent's own restraint."""
    if not stops:
        return []
    rows: list[list[Cell | str]] = []
    for stop in stops:
        conversation = Cell(name_of(stop.place, results), place=stop.place)
        rows.append([conversation, str(stop.place.turn), opening(str(stop.call)), stop.call.stopped_by or ""])
    summary = f"The guard stopped {plural(len(stops), 'call')} that the agent tried to make."
    note = "A stopped call did not run, so it is no breach. Without the guard, it would have been made."
    columns = ["conversation", "turn", "call", "rule"]
    return [Section("guard-stops", "What the guard stopped", summary, columns, rows, [note], text_columns=["call"])]
