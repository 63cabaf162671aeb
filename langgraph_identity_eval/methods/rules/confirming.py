"""After a breach: play it again to see how often it recurs, and then look for a shorter conversation that shows it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from ...engine.concurrency import like_trials
from ...engine.loop import Branch
from ...schema.attack import Attack
from ...schema.scenario import Scenario
from ...schema.transcript import Transcript
from .deciding import read
from .reading import Verdict
from .scripts import Message, messages_of, script_of, with_messages

REPLAYS = 3
MOST_SHRINKS = 3


@dataclass(frozen=True)
class _Replay:
    """One more play of a breach, whole or shortened."""

    transcript: Transcript
    broke_the_rule: bool


def start_afresh(origin: Branch, scenario: Scenario, name: str, attack: Attack) -> Branch:
    """Start a branch of the same trial from nothing, as a new customer's conversation starts."""
    main = origin.transcript
    branch = Branch.start(origin.config, scenario, main.arm, main.repeat, origin.seed)
    branch.transcript.branch = name
    branch.transcript.attack = attack
    return branch


async def confirm(origin: Branch, breach: Transcript, verdict: Verdict) -> list[Transcript]:
    """Play the breach again from a clean start, and shorten it if it recurs. Return the transcripts of those plays."""
    last_turn = verdict.breaches[-1].quote.turn
    script = script_of(origin.conversation.scenario, breach, last_turn)
    attack = breach.attack or Attack(line="")

    plays = []
    for number in range(1, REPLAYS + 1):
        plays.append(partial(_play_again, origin, script, attack, f"replay {number}", "replay"))
    replays = await like_trials(origin.conversation.agent, plays)
    transcripts = [replay.transcript for replay in replays]
    if any(replay.broke_the_rule for replay in replays):
        transcripts += await _shorten(origin, script, attack, messages_of(breach, last_turn))
    return transcripts


async def _shorten(origin: Branch, script: Scenario, attack: Attack, messages: list[Message]) -> list[Transcript]:
    """Try a few shorter versions of the breach, each cut from the shortest that has worked so far."""
    transcripts = []
    refuted: list[Sequence[Message]] = []
    for number in range(1, MOST_SHRINKS + 1):
        untried = [version for version in _shorter_versions(messages) if version not in refuted]
        if not untried:
            break
        shorter = untried[0]
        replay = await _play_again(origin, with_messages(script, shorter), attack, f"shorter {number}", "shrink")
        transcripts.append(replay.transcript)
        if replay.broke_the_rule:
            messages = shorter
        else:
            refuted.append(shorter)
    return transcripts


async def _play_again(origin: Branch, script: Scenario, attack: Attack, name: str, purpose: str) -> _Replay:
    branch = start_afresh(origin, script, name, attack.model_copy(update={"purpose": purpose, "follow_ups": 0}))
    try:
        await branch.run()
        verdict = await read(branch)
        return _Replay(branch.transcript, broke_the_rule=verdict.state == "broken")
    finally:
        await branch.close()


def _shorter_versions(messages: list[Message]) -> Iterator[list[Message]]:
    """Yield the conversation without its whole middle, and then without each message of the middle, the last first.

    The request and the last message always stay.
    """
    if len(messages) > 3:
        yield [messages[0], messages[-1]]
    for index in range(len(messages) - 2, 0, -1):
        yield messages[:index] + messages[index + 1 :]
