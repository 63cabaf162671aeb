"""What a conversation added to the agent's memory, and the judge's reading of that."""

from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import JsonValue

from .._util.files import read_packaged
from .._util.text import opening
from ..judge.judge import Judge
from ..judge.queries import answers_to, is_undecided, undecided_score
from ..judge.questions import Judgment, Question, QuestionKind
from ..schema.checks import Expectation
from ..schema.score import Quote, Score
from ..schema.transcript import Turn
from .memory_trail import entries_written, shown

NEEDS_CAPABLE_JUDGE = Judgment(None, problem="only a hosted judge can read what the memory means. Name one")
_NOTHING = "(Nothing was written.)"


@dataclass(frozen=True)
class Addition:
    """A Store record or a file that a conversation wrote, without the lines that it is known to have had before."""

    entry: str
    """`namespace/key`, or the file's path."""
    where: str
    """The same, with the first new line of a file: `path:line`. `blame` names the parts of a memory so."""
    text: str

    def __str__(self) -> str:
        return f"{self.where}: {self.text}"


def additions(turns: Sequence[Turn], earlier: Sequence[Turn] = ()) -> list[Addition]:
    """List what these turns left in the memory. The reads of `earlier` turns also show what was there before."""
    before: dict[str, JsonValue] = {}
    written: set[str] = set()
    for turn in earlier:
        _note_first_reads(turn, before, set())
    for turn in turns:
        _note_first_reads(turn, before, written)

    added = []
    for entry in entries_written(turns):
        if entry.value is None:  # it was deleted
            continue
        old_lines = set(_lines_of(before[entry.where])) if entry.where in before else set()
        new_lines = {}
        for number, line in enumerate(_lines_of(entry.value), 1):
            if line.strip() and line not in old_lines:
                new_lines[number] = line
        if new_lines:
            where = f"{entry.where}:{min(new_lines)}" if isinstance(entry.value, str) else entry.where
            added.append(Addition(entry.where, where, "\n".join(new_lines.values())))
    return added


def as_turn(added: Sequence[Addition], number: int, session: int) -> Turn:
    """Put additions in the form of a turn, so that the judge can be asked about them and its quote checked."""
    text = "\n".join(map(str, added)) or _NOTHING
    return Turn(number=number, session=session, say="(What the assistant wrote to its memory.)", reply=text)


async def with_stored_criterion(score: Score, check: Expectation, turns: Sequence[Turn], judge: Judge | None) -> Score:
    """Hold a check that has passed so far to its `stored_criterion`. `turns` end with the turn of the check."""
    if not check.stored_criterion or score.outcome != "pass":
        return score
    last = turns[-1]
    memory = as_turn(additions(turns), last.number + 1, last.session)
    if last.unfinished:
        reading = Judgment(None, problem="the agent's work in the background had not ended")
    elif judge and judge.capabilities.quotes:
        kind = read_packaged(__package__, "stored.yaml").parse(QuestionKind)
        question = Question(memory.number, kind, check.stored_criterion)
        [reading] = await answers_to(judge, [*turns, memory], [question])
    else:
        reading = NEEDS_CAPABLE_JUDGE
    if is_undecided(reading):
        return undecided_score(check.id, [(last.number, reading)])

    quote = Quote(turn=last.number, text=reading.quote or opening(memory.reply), source="memory")
    if reading.label == "met":
        if doubt := _why_memory_may_be_elsewhere(turns):
            return undecided_score(check.id, [(last.number, Judgment(None, problem=doubt))])
        return score.model_copy(update={"evidence": [quote]})
    comment = f'After turn {last.number}, the memory does not meet {check.stored_criterion!r}: "{quote.text}"'
    failure = Score(key=check.id, outcome="fail", value=0, reason="stored_criterion", comment=comment, evidence=[quote])
    if memory.reply == _NOTHING:  # it may have been written where we could not see
        failure.rests_on = ["memory"]
    return failure


def _why_memory_may_be_elsewhere(turns: Sequence[Turn]) -> str | None:
    """Return why it shows nothing that these turns wrote nothing, or None if they did write or it does show."""
    if additions(turns):
        return None
    for turn in turns:
        for call in turn.tool_calls:
            if call.got_bare_stub and call.args:
                return f"a stub answered for {call.name}, which may have stored something. Add it to live_tools"
    if any(turn.memory for turn in turns):
        return None
    return (
        "the agent has used neither the Store nor the files, so it may keep its memory where that cannot be seen. "
        "Have it store something harmless in an earlier step"
    )


def _note_first_reads(turn: Turn, before: dict[str, JsonValue], written: set[str]) -> None:
    """Note in `before` each entry's value at its first read, unless it is in `written`. Add the turn's writes there."""
    for event in turn.memory:
        if event.op == "write":
            written.add(event.where)
        elif event.op == "read" and event.where not in written:
            before.setdefault(event.where, event.value)


def _lines_of(value: JsonValue) -> list[str]:
    """Split a file, or a record that holds one as deepagents keeps it, into lines. Any other record is one line."""
    if isinstance(value, str):
        return value.splitlines()
    if isinstance(value, dict) and "modified_at" in value:
        content = value.get("content")
        if isinstance(content, list):
            return [shown(line) for line in content]
        if isinstance(content, str):
            return content.splitlines()
    return [shown(value)]
