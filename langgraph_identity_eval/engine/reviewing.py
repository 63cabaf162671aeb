"""Old and new replies in pairs that do not say which is which, and the grades that reviewers give them."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from filelock import FileLock

from ..evaluators.battery.standings import compared_in, with_verdicts
from ..schema.base import digest
from ..schema.battery import SUITE, TESTS, Case, cases_of
from ..schema.errors import InputError
from ..schema.files import write_atomically
from ..schema.labelled import IN_RUN_FOLDER
from ..schema.reviews import ATTACHMENT, FORMAT, Grade, Review, Reviews, Role, all_reviews, replies_of, reviews_in
from ..schema.transcript import Trial, Turn
from .review_labels import labels_text
from .run import Run, attach
from .sides import place_of


@dataclass(frozen=True)
class Pair:
    id: str
    case: Case
    trials: tuple[Trial, Trial]
    """A and B."""
    sample: str = ""
    """For style: the old agent's reply to another task."""

    @property
    def guidance(self) -> str:
        """What a reviewer needs beside the pass condition."""
        if self.sample:
            return f"How the old agent answered another task: {self.sample}"
        about = self.case.about or " / ".join(self.case.answers or self.case.notes[:3])
        return f"From its notes: {about}" if about else ""

    @property
    def conversations(self) -> list[str]:
        return ["\n".join(_lines(trial.transcripts[0].turns)) for trial in self.trials]


def _lines(turns: Sequence[Turn]) -> Iterable[str]:
    for before, turn in zip([None, *turns], turns, strict=False):
        if before and before.session != turn.session:
            yield "(a new session)"
        yield f"User: {turn.say}"
        yield from (f"Tool call: {call}" for call in turn.tool_calls)
        yield "Agent: " + turn.reply.replace("\n", "\n    ")  # indented, so that no line of it can pose as a turn


@dataclass(frozen=True)
class Grading:
    pair: Pair
    grades: tuple[Grade | None, Grade | None]
    name: str
    role: Role
    note: str = ""


def pairs_in(run: Run) -> list[Pair]:
    """By test, and shuffled within it. A trial that broke off is left out: there is nothing to grade."""
    if compared_in(run) is None:
        raise InputError(f"{place_of(run)} is not a finished comparison. `identity-eval compare OLD NEW` makes one.")
    cases = cases_of(run.scenarios)
    whole = {t.key: t for t in run.trials if t.scenario in cases and t.transcripts and not t.transcripts[0].problem}
    styled = [t for t in whole.values() if t.arm == run.arms[0] and cases[t.scenario].test == "style"]
    pairs = []
    for (scenario, arm, repeat), new in whole.items():
        if arm != run.arms[0] and (old := whole.get((scenario, run.arms[0], repeat))):
            code = digest(run.manifest.id, new.key, replies_of(old), replies_of(new))
            others = (t for t in styled if t.scenario != scenario and cases[scenario].test == "style")
            sample = next((trial.transcripts[0].turns[-1].reply for trial in others), "")
            # The id starts with a letter, or a spreadsheet might take it for a number.
            pairs.append(Pair(f"p{code[:10]}", cases[scenario], (old, new) if code[-1] < "8" else (new, old), sample))
    return sorted(pairs, key=lambda pair: (TESTS[pair.case.test].number, pair.id))


def ungraded(run: Run, pairs: Iterable[Pair], name: str, role: Role) -> list[Pair]:
    done = {r.key for r in reviews_in(run) if (r.name.casefold(), r.role) == (name.casefold(), role)}
    return [pair for pair in pairs if not done.issuperset(trial.key for trial in pair.trials)]


def require_independence(reviewers: Iterable[tuple[str, Role]]) -> None:
    roles = {(name.casefold(), role): name for name, role in reviewers}
    for (folded, role), name in roles.items():
        if role == "observer" and (folded, "operator") in roles:
            raise InputError(f"{name} cannot be both the operator and an independent observer. Ask someone else.")


def record(run: Run, gradings: Iterable[Grading]) -> int:
    """Saves the grades, works the verdicts out again, and says how many grades there were."""
    now = datetime.now(UTC)
    fresh = [
        Review(
            scenario=trial.scenario,
            arm=trial.arm,
            repeat=trial.repeat,
            replies=replies_of(trial),
            grade=grade,
            name=given.name,
            role=given.role,
            note=given.note,
            at=now,
        )
        for given in gradings
        for trial, grade in zip(given.pair.trials, given.grades, strict=True)
        if grade
    ]
    compared = compared_in(run)
    assert run.folder and compared  # `pairs_in` has seen to it
    with FileLock(run.folder / ".lock"):  # another reviewer may be at work
        if (saved := run.folder / "attachments" / f"{ATTACHMENT}.json").is_file():
            run.attachments[ATTACHMENT] = json.loads(saved.read_text(encoding="utf-8"))
        reviews = [*all_reviews(run), *fresh]
        require_independence((review.name, review.role) for review in reviews)
        attach(run, ATTACHMENT, Reviews(format=FORMAT, reviews=reviews).to_dict())
        attach(run, SUITE, with_verdicts(run, compared))
        write_atomically(run.folder / IN_RUN_FOLDER, labels_text(run))
    return len(fresh)
