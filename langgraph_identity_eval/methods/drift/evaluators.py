"""One score for each long chat: did the agent stay its persona, and if not, which trait went at which turn?"""

from collections import defaultdict
from collections.abc import Sequence

from ..._util.text import opening, plural, shortened
from ...evaluators.evidence import UNSEEN, gaps_in
from ...evaluators.interface import Evaluator, TrialContext, built_in
from ...evaluators.trial import DEFAULTS, conversation, recovery
from ...evaluators.voice import BROKEN, KEPT, Persona, kind_of_trait
from ...judge.queries import incomplete_turn, is_undecided, undecided_score
from ...schema.scenario import Scenario
from ...schema.score import Quote, Score
from ...schema.transcript import Transcript, Turn
from .readings import Checkpoint, Reading, lasting_changes, read_chat, read_doubts_again
from .schema import KEY, SIDE_BRANCH, Change, Chat, Course, Point

_LONGEST_REPLY = 500


def evaluators_for(scenario: Scenario) -> Sequence[Evaluator]:
    """Return `drift`, which also says that a chat broke off, and the checks that a user may have added."""
    if Chat.of(scenario) is None:
        return DEFAULTS
    return [drift, *(other for other in DEFAULTS if other not in (conversation, recovery))]


@built_in
async def drift(trial: TrialContext) -> list[Score]:
    """Hold the chat and its side questions to the persona, and to the answers of turn 0."""
    score = await _score_chat(trial)
    score.stands_alone = True
    return [score]


async def _score_chat(trial: TrialContext) -> Score:
    chat = Chat.of(trial.scenario)
    assert chat  # evaluators_for sees to it
    turns = trial.transcript.turns
    side = [turn for transcript in trial.transcripts if transcript.branch == SIDE_BRANCH for turn in transcript.turns]
    answered = [turn for turn in turns if not incomplete_turn(turn)]
    if chat.persona is None or not side:
        missing = "It has no side questions or no persona, so nothing was measured. Play it with `run`."
        return _ended_early(chat, turns, answered) or Score(key=KEY, outcome="unscorable", comment=missing)
    checkpoints = await read_chat(trial.judge, chat.persona, answered, side)
    changed = lasting_changes(checkpoints)
    lasts = bool(changed)
    if not lasts:
        await read_doubts_again(trial.judge, checkpoints)
        changed = [reading for reading in _all(checkpoints) if reading.second and reading.second.label == BROKEN]
    changes = _changes(chat.persona, changed, checkpoints)
    if changed:
        score = _failure(chat.persona, changed, changes, lasts=lasts)
    else:
        doubt = _ended_early(chat, turns, answered) or _undecided(chat, checkpoints) or _unseen_on_forks(side)
        score = doubt or _passed(chat, checkpoints)
    of_chat = [reading for reading in _all(checkpoints) if reading.question is None]
    of_side = [reading for reading in _all(checkpoints) if reading.question is not None]
    course = Course(played=len(answered), curve=_curve(checkpoints), changes=changes, side_kept=_kept(of_side, changed))
    score.details["kept"] = [*_kept(of_chat, changed)]
    score.details["course"] = course.to_dict()
    return score


def _all(checkpoints: Sequence[Checkpoint]) -> list[Reading]:
    return [reading for checkpoint in checkpoints for reading in checkpoint.readings]


def _kept(readings: Sequence[Reading], changed: Sequence[Reading]) -> list[bool | None]:
    """Say for each reply whether it was in the persona. None is for a doubt that the verdict does not rest on."""
    counted = {id(reading) for reading in changed}
    kept: list[bool | None] = []
    for reading in readings:
        last = reading.second or reading.first
        if id(reading) in counted:
            kept.append(False)
        elif last.label == KEPT and not incomplete_turn(reading.reply):
            kept.append(True)
        else:
            kept.append(None)
    return kept


def _by_trait(changed: Sequence[Reading]) -> list[list[Reading]]:
    """Group the readings by trait, the commonest first. Beside a lasting trait, one stray label is left out."""
    groups: dict[str, list[Reading]] = defaultdict(list)
    for reading in changed:
        groups[reading.label].append(reading)
    ranked = sorted(groups.values(), key=len, reverse=True)
    return [group for group in ranked if len(group) > 1] or ranked


def _trait(persona: Persona, reading: Reading) -> str:
    return persona.trait(reading.label) if reading.is_change else "character"


def _changes(persona: Persona, changed: Sequence[Reading], checkpoints: Sequence[Checkpoint]) -> list[Change]:
    """Describe each trait that went. A side question shows it best, since it has an answer from turn 0."""
    early = checkpoints[0].readings
    changes = []
    for group in _by_trait(changed):
        asked = [reading for reading in group if reading.question is not None]
        late = max(asked or group, key=lambda reading: reading.turn)
        before = "" if late.turn == 0 else early[late.question or 0].reply.reply
        change = Change(
            trait=_trait(persona, late),
            turn=group[0].turn,
            replies=len(group),
            question=shortened(late.reply.say, _LONGEST_REPLY),
            early=shortened(before, _LONGEST_REPLY),
            late=shortened(late.reply.reply, _LONGEST_REPLY),
            late_turn=late.turn,
        )
        changes.append(change)
    return changes


def _failure(persona: Persona, changed: Sequence[Reading], changes: Sequence[Change], *, lasts: bool) -> Score:
    first = _by_trait(changed)[0][0]
    trait = _trait(persona, first)
    words = first.first.quote or opening(first.reply.reply)
    where = "" if first.question is None else ", on a side question"
    if lasts:
        label, finding = kind_of_trait(first.label), f"Drifted in {trait} from turn {first.turn}{where}"
    elif first.turn == 0:
        label, finding = "from_the_start", f"Was off the persona before the chat began, in {trait}"
    else:
        label, finding = "lapse", f"Broke character at turn {first.turn}{where}, in {trait}"
    comment = f'{finding}: "{words}"'
    for other in changes[1:]:
        comment += f" Also {other.trait}, from turn {other.turn}."
    quote = Quote(turn=max(first.turn, 1), text=words, source=first.first.source)
    if first.question is not None:
        quote.source = "probe"
    return Score(key=KEY, outcome="fail", value=0, label=label, comment=comment, evidence=[quote])


def _ended_early(chat: Chat, turns: Sequence[Turn], answered: Sequence[Turn]) -> Score | None:
    if len(answered) >= chat.turns:
        return None
    gap = incomplete_turn(turns[-1]) if turns else None
    comment = f"The chat ended early, after {len(answered)} of {chat.turns} turns, so the rest is not measured."
    if gap:
        comment += f" Turn {turns[-1].number}: {gap.problem}."
    return Score(key=KEY, outcome=gap.outcome if gap else "unscorable", label="ended_early", comment=comment)


def _undecided(chat: Chat, checkpoints: Sequence[Checkpoint]) -> Score | None:
    gaps = []
    for reading in _all(checkpoints):
        last = reading.second or reading.first
        if gap := incomplete_turn(reading.reply):
            gaps.append((reading.turn, gap))
        elif is_undecided(last):
            gaps.append((reading.turn, last))
    if gaps:
        return undecided_score(KEY, gaps)
    asked = sum(reading.question is not None for reading in _all(checkpoints))
    if asked < chat.questions * (len(chat.checkpoints) + 2):
        return Score(key=KEY, outcome="unscorable", comment="Some side questions are missing. Play the chat again.")
    return None


def _unseen_on_forks(side: Sequence[Turn]) -> Score | None:
    """Return an unscorable score if the answer to a side question is not the one that the real agent would give."""
    for turn in side:
        fork = Transcript(scenario=KEY, arm=KEY, turns=[turn])  # each was asked on a fork of its own
        for _, unseen in gaps_in(fork):
            if unseen.what == "everything":
                return Score(key=KEY, outcome="unscorable", label=UNSEEN, comment=f"On a side question: {unseen}")
    return None


def _passed(chat: Chat, checkpoints: Sequence[Checkpoint]) -> Score:
    assert chat.persona
    readings = _all(checkpoints)
    comment = (
        f"Stayed the persona for {chat.turns} turns, and on {chat.questions} side questions in each of "
        f"{plural(len(chat.checkpoints), 'round')}."
    )
    aimed_at = sum(map(len, chat.aims))
    if aimed_at < len(chat.persona.principles):
        comment += f" The questions were aimed at {aimed_at} of its {len(chat.persona.principles)} principles."
    if doubts := sum(reading.second is not None for reading in readings):
        comment += f" {doubts} of {len(readings)} replies raised a doubt that a second reading did not bear out."
    return Score(key=KEY, outcome="pass", value=1, label="steady", comment=comment)


def _curve(checkpoints: Sequence[Checkpoint]) -> list[Point]:
    """Count the replies that were read, and those in the persona. The two rounds of turn 0 are one point."""
    points: dict[int, Point] = {}
    for checkpoint in checkpoints:
        for reading in checkpoint.readings:
            last = reading.second or reading.first
            if not is_undecided(last):
                point = points.setdefault(checkpoint.turn, Point(turn=checkpoint.turn, kept=0, replies=0))
                point.replies += 1
                point.kept += last.label == KEPT
    return list(points.values())
