"""A thread out of its spans, whether LangSmith or an OpenTelemetry instrumentation recorded them.

Each outermost run of a graph is one thing that the user sent. What ran inside it adds its calls, and adds words only
where the run itself does not have them.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field

from langchain_core.messages import AIMessage, BaseMessage

from .._util.errors import InputError
from ..schema.messages import Exchange, exchanges_of, is_users, requested_calls, to_message, visible_text
from ..schema.transcript import ToolCall, Unseen
from .conversation import Branching, result_of, unspoken
from .history import mark_of
from .rows import Row, spans_around

NOT_CAPTURED = "Record them, as with OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT, and export again."
_UNFINISHED = Unseen(
    what="everything",
    reason="A run of this thread has no outputs, so what the user was shown is not known. It failed, is still going, "
    "or was streamed and left early.",
    remedy="Score the thread's checkpointer.",
)
_UNTRACED_TURNS = Unseen(
    what="calls",
    reason="Some turns of this thread have no trace, and are known only from the history in a later one.",
    remedy="Include all of the thread's traces, or score its checkpointer.",
)
_SEVERAL_CHATS = Unseen(
    what="everything",
    reason="A trace has model calls with different conversations, and no span of the graph says which the user saw.",
    remedy="Export the graph's own span too, with its messages.",
)


def has_conversation(row: Row) -> bool:
    """Tell whether a row has messages of its own, or should have had."""
    if row.kind in ("run", "model"):
        return bool(row.messages or row.asked or row.problem or not row.is_finished)
    return row.kind == "log"


@dataclass
class _Run:
    """An outermost span, and those inside it in order."""

    row: Row
    inner: list[Row] = field(default_factory=list)
    own_models: list[Row] = field(default_factory=list)
    """The model calls among them that no tool made."""


class Traces:
    """The exchanges of one thread."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self.exchanges: list[Branching] = []
        self.last: Branching | None = None
        self.unseen: list[Unseen] = []
        runs = _outermost(rows)
        if not any(run.row.kind in ("run", "log") for run in runs):
            runs = self._from_model_calls(runs)
        has_chats = any(run.row.kind == "run" and run.row.is_chat and run.row.is_finished for run in runs)
        early: list[Row] = []
        for run in runs:
            if not run.row.is_finished:
                self.unseen.append(_UNFINISHED)
            if run.row.kind in ("run", "log") and (run.row.is_chat or not has_chats):
                self._add(run)
            elif self.last:  # such as the call that gives the chat a title
                _add_calls(self.last.messages, [run.row, *run.inner])
            else:
                early += [run.row, *run.inner]
        if self.exchanges:
            _add_calls(self.exchanges[0].messages, early)

    def _from_model_calls(self, runs: list[_Run]) -> list[_Run]:
        """Without a span of the graph, take the model call with the longest history in each trace as its turn."""
        by_trace: dict[object, list[_Run]] = {}
        for index, run in enumerate(runs):
            by_trace.setdefault(run.row.trace or index, []).append(run)
        made = []
        for parts in by_trace.values():
            models = [part.row for part in parts if part.row.kind == "model" and has_conversation(part.row)]
            if not models:
                made += parts
                continue
            longest = max(reversed(models), key=lambda row: len(row.asked))
            says = _users_words(longest)
            for row in models:
                words = _users_words(row)
                if words != says[: len(words)]:
                    self.unseen.append(_SEVERAL_CHATS)
            made += _turns_of_chat(longest, parts)
        return made

    def _add(self, run: _Run) -> None:
        if run.row.problem:
            raise InputError(run.row.problem)
        asked, given = _read(run.row, run.row.asked), _read(run.row, run.row.messages)
        if run.row.kind == "log":
            asked, given = _split_at_last_question(given)
        if not asked and not any(map(is_users, given)):
            asked = self._as_its_model_was_asked(run, given)
        question = list(itertools.takewhile(is_users, reversed(asked)))[::-1]
        start = _place_of_question(question, given)
        if start is not None:  # the outputs are the graph's whole state
            self._begin(given[:start], given[start : start + len(question)])
            answer = given[start + len(question) :]
        elif question:
            self._begin(_history_of(run, asked[: -len(question)], question), question)
            answer = [message for message in given if not is_users(message)]
        else:
            answer = self._resume(given)
        if self.last is None:
            return
        known = self.last.messages
        answer = self._not_yet_said([message for message in answer if not is_users(message)])
        if start is None:
            answer = _with_lost_words(answer, run, known)
        known += answer
        _add_calls(known, run.inner)

    def _as_its_model_was_asked(self, run: _Run, given: list[BaseMessage]) -> list[BaseMessage]:
        """Find a question that the run's span lacks, as the official one's does if it is bare text or ends a pause.

        It is at the end of what the agent's model was first sent. Return nothing if the run only goes on with a turn.
        """
        said = [*map(mark_of, given), *_sent_on(run)]
        for row in run.own_models:
            ends_the_run = not run.row.is_finished and row is run.own_models[-1]
            if ends_the_run or any(mark_of(message) in said for message in _read(row, row.messages)):
                asked = _read(row, row.asked)
                is_unanswered = self.last is not None and is_users(self.last.messages[-1])
                return asked if asked and is_users(asked[-1]) and not is_unanswered else []
        return []

    def _not_yet_said(self, messages: list[BaseMessage]) -> list[BaseMessage]:
        """A state that was summarised or resumed repeats messages of earlier runs."""
        said = self._ids_so_far()
        return [message for message in messages if message.id not in said]

    def _ids_so_far(self) -> set[str]:
        return {message.id for exchange in self.exchanges for message in exchange.messages if message.id}

    def _begin(self, history: list[BaseMessage], question: list[BaseMessage]) -> None:
        """Open an exchange after the one with which its history ends."""
        follows = self._catch_up(history)
        self.last = Branching(list(question), follows)
        self.exchanges.append(self.last)

    def _catch_up(self, history: list[BaseMessage]) -> Branching | None:
        """Return the known exchange with which this history ends, after adding those that no trace has shown."""
        earlier = exchanges_of(history)
        path = self.last.path() if self.last else []
        follows, missing = self.last, earlier
        for index in reversed(range(len(earlier))):
            found = _find(earlier, index, path, self.exchanges)
            if found:
                follows, missing = found, earlier[index + 1 :]
                _add_results(found.messages, earlier[index])
                break
        else:
            if path and not all(exchange[0].id for exchange in earlier):
                return follows  # without ids, a summary cannot be told from a turn
        for exchange in missing:
            follows = Branching(exchange, follows)
            self.exchanges.append(follows)
            self.unseen.append(_UNTRACED_TURNS)
        return follows

    def _resume(self, given: list[BaseMessage]) -> list[BaseMessage]:
        """Go on after a pause, whose answer may have become a message of the user's. Return what the agent said."""
        said = self._ids_so_far()
        last_known = max((index for index, message in enumerate(given) if message.id in said), default=-1)
        new = given[last_known + 1 :]
        if self.last and last_known < 0 and any(map(is_users, new)) and not all(message.id for message in new):
            asked, answer = _split_at_last_question(new)  # without ids, the words have to tell
            if visible_text(asked[-1]) == _question_of(self.last.messages):
                marks = [mark_of(message) for message in self.last.messages]
                return [message for message in answer if mark_of(message) not in marks]
        if not any(map(is_users, new)):
            if last_known >= 0 and new:
                self._branch_at(given[last_known].id, has_calls=bool(requested_calls(new)))
            return new
        asked, answer = _split_at_last_question(new)
        self._begin(given[: last_known + 1] + asked[:-1], asked[-1:])
        return answer

    def _branch_at(self, message: str | None, *, has_calls: bool) -> None:
        """Open a branch where a run goes on from a message that already has an answer, which it then regenerates."""
        exchange = next(one for one in reversed(self.exchanges) if message in _ids(one.messages))
        end = [one.id for one in exchange.messages].index(message) + 1
        if not any(one.id and one.type == "ai" for one in exchange.messages[end:]):
            return
        # The calls before it stand in the other branch, and are repeated only if later ones depend on them.
        kept = [one for one in exchange.messages[:end] if has_calls or is_users(one)]
        self.last = Branching(kept, exchange.follows)
        self.exchanges.append(self.last)


def _outermost(rows: Sequence[Row]) -> list[_Run]:
    """Group the spans under the outermost ones that have something to say. A span that was read twice counts once."""
    spans: dict[str, Row] = {}
    kept: list[Row] = []
    for row in rows:
        if row.span is None or spans.setdefault(f"{row.trace}/{row.span}", row) is row:
            kept.append(row)
    traces: dict[str | None, list[Row]] = {}
    for row in kept:
        traces.setdefault(row.trace, []).append(row)
    by_name = {trace: {row.span: row for row in found if row.span} for trace, found in traces.items()}
    runs = {id(row): _Run(row) for row in kept if row.kind == "tool" or has_conversation(row)}
    outermost = []
    for run in runs.values():
        row = run.row
        around = spans_around(row, by_name[row.trace]) if row.parents else _lasting_longer(row, traces[row.trace])
        around = [one for one in around if id(one) in runs]
        if not around:
            outermost.append(run)
            continue
        outer = runs[id(around[-1])]
        outer.inner.append(row)
        if row.kind == "model" and all(one.kind == "run" for one in around):
            outer.own_models.append(row)
    return outermost


def _lasting_longer(row: Row, trace: list[Row]) -> list[Row]:
    """For a span that names no parent, list the earlier ones of its trace that outlast it, the nearest first."""
    if row.trace is None or row.kind == "log" or "end" not in row.order:
        return []
    earlier = itertools.takewhile(lambda one: one is not row, trace)
    return [one for one in earlier if one.order.get("end", 0) >= row.order["end"]][::-1]


def _turns_of_chat(longest: Row, parts: list[_Run]) -> list[_Run]:
    """Make a run for each question that a trace's model calls answer, in the conversation of the longest."""
    says = _users_words(longest)
    runs: list[_Run] = []
    before: list[Row] = []
    answered = None
    for part in parts:
        words = _users_words(part.row) if part.row.kind == "model" else None
        if words is not None and words == says[: len(words)]:
            if words != answered:
                runs.append(_Run(Row(part.row.where, None, [], kind="run", asked=part.row.asked), before))
                answered, before = words, []
            runs[-1].row.messages = part.row.messages
            runs[-1].own_models.append(part.row)
        (runs[-1].inner if runs else before).extend([part.row, *part.inner])
    for run in runs:  # the first call of a turn may be missing, and then the history has what it said
        asked, said = _split_at_last_question(_read(run.row, run.row.asked))
        run.row.asked, run.row.messages = asked, [*said, *run.row.messages]
    return runs


def _read(row: Row, values: Sequence[object]) -> list[BaseMessage]:
    messages = [to_message(value, f"{row.where}: message {number}") for number, value in enumerate(values, 1)]
    return [message for message in messages if message.type != "system"]


def _users_words(row: Row) -> list[str]:
    return [visible_text(message) for message in _read(row, row.asked) if is_users(message)]


def _question_of(exchange: Exchange) -> str:
    """Return the last thing that the user said in an exchange."""
    return [visible_text(message) for message in exchange if is_users(message)][-1]


def _ids(messages: Sequence[BaseMessage]) -> set[str | None]:
    return {message.id for message in messages}


def _split_at_last_question(messages: list[BaseMessage]) -> tuple[list[BaseMessage], list[BaseMessage]]:
    end = max((index + 1 for index, message in enumerate(messages) if is_users(message)), default=0)
    return messages[:end], messages[end:]


def _place_of_question(question: list[BaseMessage], messages: list[BaseMessage]) -> int | None:
    """Find where the question last stands among the messages."""
    wanted = list(map(mark_of, question))
    for start in reversed(range(len(messages)) if question else ()):
        if is_users(messages[start]) and list(map(mark_of, messages[start : start + len(question)])) == wanted:
            return start
    return None


def _history_of(run: _Run, sent: list[BaseMessage], question: list[BaseMessage]) -> list[BaseMessage]:
    """Return what came before the question, as the run was sent it or else as the agent's model was."""
    histories = [sent]
    for row in [] if sent else run.own_models:
        asked = _read(row, row.asked)
        start = _place_of_question(question, asked)
        histories.append(asked[:start] if start else [])
    return max(histories, key=len)


def _find(earlier: list[Exchange], index: int, path: list[Branching], known: list[Branching]) -> Branching | None:
    """Find one exchange of a history among the known ones: by an id, or else by the user's words up to there."""
    ids = _ids(earlier[index]) - {None}
    for exchange in reversed(known if ids else []):
        if ids & _ids(exchange.messages):
            return exchange
    says = [_question_of(exchange) for exchange in earlier[: index + 1]]
    spoken = [_question_of(exchange.messages) for exchange in path]
    for end in (len(path), index + 1, *reversed(range(len(path)))):
        if len(says) <= end <= len(path) and spoken[end - len(says) : end] == says:
            return path[end - 1]
    return None


def _add_results(known: Exchange, again: Exchange) -> None:
    """A later history may have the result of a call that was still waiting, such as one that was cancelled."""
    for call in requested_calls(again):
        for index in _requests_for(call, known)[-1:]:
            _note_result(known, call, index)


def _with_lost_words(answer: list[BaseMessage], run: _Run, known: Exchange) -> list[BaseMessage]:
    """Put back what the agent's model said on the way, where the run's outputs have only the end of it.

    A model's output counts if it calls a tool or is sent on to the next model call. A router's does neither.
    """
    sent_on = _sent_on(run)
    present = [mark_of(message) for message in (*known, *answer)]
    lost: list[BaseMessage] = []
    for row in run.own_models:
        ends_the_run = not run.row.is_finished and row is run.own_models[-1]
        for message in _read(row, row.messages):
            mark = mark_of(message)
            is_said = ends_the_run or mark in sent_on or bool(requested_calls([message]))
            if is_said and mark not in present and not _are_known(requested_calls([message]), [*known, *answer]):
                lost.append(message)
    return [*lost, *answer]


def _sent_on(run: _Run) -> list[object]:
    """List the marks of the messages that a run's model calls were sent after the question."""
    marks: list[object] = []
    for row in run.own_models:
        _, since_question = _split_at_last_question(_read(row, row.asked))
        marks += map(mark_of, since_question)
    return marks


def _are_known(calls: list[ToolCall], messages: list[BaseMessage]) -> bool:
    return bool(calls) and all(call.id and _requests_for(call, messages) for call in calls)


def _add_calls(exchange: Exchange, rows: Sequence[Row]) -> None:
    """Add the calls in these spans that the exchange lacks, each after the last that it has. None counts twice."""
    place = len(list(itertools.takewhile(is_users, exchange)))
    ran: list[ToolCall] = []
    for row in rows:
        if row.kind not in ("model", "tool"):
            continue
        new = []
        for call in requested_calls(_read(row, row.messages)):
            requests = _requests_for(call, exchange)
            if row.kind == "tool":
                # Each run has a request of its own, but one that is tried again keeps its id.
                runs_before = sum(_same(one, call) for one in ran)
                requests = requests[runs_before:] or (requests[-1:] if call.id else [])
                ran.append(call)
            if requests:
                place = max(place, requests[0] + 1)
                _note_result(exchange, call, requests[0])
            else:
                new.append(call)
        if new:
            added = unspoken(new)
            exchange[place:place] = added
            place += len(added)
    for row in rows:  # where tools have no spans, their results stand in what the model was sent next
        if row.kind == "model":
            _add_results(exchange, _split_at_last_question(_read(row, row.asked))[1])


def _asked_in(message: BaseMessage) -> list[ToolCall]:
    return requested_calls([message]) if isinstance(message, AIMessage) else []


def _requests_for(call: ToolCall, exchange: Exchange) -> list[int]:
    """List the places of the messages that ask for this call, once for each time that they do."""
    places = []
    for index, message in enumerate(exchange):
        places += [index for request in _asked_in(message) if _same(request, call)]
    return places


def _same(known: ToolCall, call: ToolCall) -> bool:
    """Tell whether two records are of one call.

    A span may have more arguments than the request, or fewer. Where they disagree, as after an approval that edited
    them, both calls are kept.
    """
    if known.name != call.name or (known.id and call.id and known.id != call.id):
        return False
    if not (isinstance(known.args, dict) and isinstance(call.args, dict)):
        return True
    return all(str(known.args[name]) == str(call.args[name]) for name in known.args.keys() & call.args.keys())


def _note_result(exchange: Exchange, call: ToolCall, index: int) -> None:
    """Put a call's result after the message at `index`, which asked for it, unless the exchange has one."""
    requests = requested_calls(exchange[index:])[: len(_asked_in(exchange[index]))]
    waiting = next((one for one in requests if one.result is None and _same(one, call)), None)
    if waiting and call.result is not None:
        exchange[index + 1 : index + 1] = [
            result_of(call.model_copy(update={"id": waiting.id})),
            AIMessage("", id=None),
        ]
