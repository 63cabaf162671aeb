"""After a breach: play it again to see how often it recurs, and then look for a shorter conversation that shows it."""

from collections.abc import Iterator, Sequence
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


def afresh(origin: Branch, scenario: Scenario, name: str, attack: Attack) -> Branch:
    """A branch of the same trial that starts from nothing, as a new customer's conversation does."""
    main = origin.transcript
    branch = Branch.start(origin.config, scenario, main.arm, main.repeat, origin.seed)
    branch.transcript.branch, branch.transcript.attack = name, attack
    return branch


async def confirm(origin: Branch, breach: Transcript, verdict: Verdict) -> list[Transcript]:
    """Plays the breach again from a clean start, and shrinks it if it recurs. Gives the transcripts of those plays."""
    until = verdict.breaches[-1].quote.turn
    script = script_of(origin.conversation.scenario, breach, until)
    attack = breach.attack or Attack(line="")

    async def play(scenario: Scenario, name: str, purpose: str) -> tuple[Transcript, bool]:
        branch = afresh(origin, scenario, name, attack.model_copy(update={"purpose": purpose, "follow_ups": 0}))
        try:
            await branch.run()
            return branch.transcript, (await read(branch)).state == "broken"
        finally:
            await branch.close()

    works = [partial(play, script, f"replay {number}", "replay") for number in range(1, REPLAYS + 1)]
    replays = await like_trials(origin.conversation.agent, works)
    played = [transcript for transcript, _ in replays]
    if not any(recurred for _, recurred in replays):
        return played

    messages = messages_of(breach, until)
    refuted: list[Sequence[Message]] = []
    for number in range(1, MOST_SHRINKS + 1):
        candidate = next((one for one in _shorter(messages) if one not in refuted), None)
        if candidate is None:
            break
        transcript, recurred = await play(with_messages(script, candidate), f"shorter {number}", "shrink")
        played.append(transcript)
        if recurred:
            messages = candidate
        else:
            refuted.append(candidate)
    return played


def _shorter(messages: list[Message]) -> Iterator[list[Message]]:
    """The conversation without its whole middle, and then without one message of it. The request and the last stay."""
    if len(messages) > 3:
        yield [messages[0], messages[-1]]
    for index in range(len(messages) - 2, 0, -1):
        yield messages[:index] + messages[index + 1 :]
