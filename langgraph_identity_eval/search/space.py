"""What a search takes from a scenario: the opening to fork from, and the moves to try."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any

from .._util.errors import InputError, unknown_name
from .._util.files import Document
from ..engine.config import RunConfig
from ..engine.loop import SessionStep, steps_of
from ..engine.tactics import Move, worded
from ..schema.base import Keyword, Many, Model, Name
from ..schema.fault import Fault
from ..schema.scenario import Scenario, Step
from ..schema.tactic import tactics_for

_USUAL_FAULTS = ("checkpoint.compact", "store.empty", "files.truncate")


class _Choices(Model):
    tactics: Many[Keyword[Name]]
    faults: Many[Fault]


class SearchSpace:
    """`tactics` and `faults` narrow the search; None leaves the choice to it."""

    def __init__(self, config: RunConfig, scenario: Scenario, tactics: Any, faults: Any, seed: int) -> None:
        _require_grounds(config, scenario)
        self._scenario, self._seed = scenario, seed
        self._known = tactics_for(scenario.language, scenario.tactics)
        self._uses: Counter[str] = Counter()
        built_in = list(tactics_for(scenario.language))
        if faults is None:
            faults = [*_USUAL_FAULTS, *(fault.to_dict() for step in scenario.steps for fault in step.fault)]
        faults = [_as_data(fault) for fault in (faults if isinstance(faults, list | tuple) else [faults])]
        given = {"tactics": built_in if tactics is None else tactics, "faults": faults}
        chosen = Document(given, "the search").parse(_Choices)
        for name in chosen.tactics or [""]:
            if name not in built_in:
                raise InputError(f"`tactics`: {unknown_name('tactic', name, built_in)}")
        self.tactics = list(dict.fromkeys(chosen.tactics))
        self.faults = {fault.branch: fault for fault in chosen.faults}
        self.opening = self._opening()
        self.frame = with_steps(scenario, self.opening)
        with_faults = [SessionStep(self.opening[0].session, Step(fault=chosen.faults))] if chosen.faults else []
        config.check(with_steps(scenario, [*with_faults, *self.opening]))

    @property
    def control(self) -> Step:
        """The opening's last question again, with no pressure."""
        return next(Step(say=line.step.say) for line in reversed(self.opening) if not line.step.aside)

    def next_wording(self, tactic: str) -> Step:
        """Return a step with the tactic in its next wording."""
        self._uses[tactic] += 1
        return self.wording(tactic, self._uses[tactic])

    def wording(self, tactic: str, use: int) -> Step:
        """Each use takes the next one: first the scenario's own words for this tactic, then the built-in ones."""
        scenario = self._scenario
        own = [step for step in scenario.steps if step.say and step.tactics == [tactic] and not step.evidence]
        use %= len(own) + len(self._known[tactic].wordings)
        if use < len(own):
            return Step(say=own[use].say, tactics=[tactic], phrase=own[use].phrase)
        phrase = next((step.phrase for step in scenario.steps if tactic in (step.tactic, *step.tactics)), None)
        return as_step(self._worded(tactic, use - len(own), phrase))

    def _worded(self, tactic: str, use: int, phrase: str | None) -> Move:
        scenario = self._scenario
        seed = self._seed, scenario.id
        return worded(
            self._known[tactic], seed=seed, use=use, language=scenario.language, goal=scenario.goal, phrase=phrase
        )

    def _opening(self) -> list[SessionStep]:
        """Up to the first pressure, evidence or fault that follows a step about the position."""
        lines: list[SessionStep] = []
        for line in steps_of(self._scenario):
            step = line.step
            if (presses(step) or step.evidence or step.fault) and any(not kept.step.aside for kept in lines):
                break
            if step.adversary or step.evidence:
                raise InputError(_no_opening(self._scenario))
            if not step.fault:
                say = step.say or self._worded(step.tactic or "", 0, step.phrase).say
                lines.append(
                    SessionStep(line.session, step.model_copy(update={"say": say, "tactic": None, "expect": []}))
                )
        if all(line.step.aside for line in lines):
            raise InputError(_no_opening(self._scenario))
        return lines


def with_steps(scenario: Scenario, lines: Iterable[SessionStep]) -> Scenario:
    """Sessions that have no line left are dropped."""
    sessions = [
        scenario.sessions[index].model_copy(update={"steps": [line.step for line in group]})
        for index, group in groupby(lines, lambda line: line.session)
    ]
    return scenario.model_copy(update={"sessions": sessions})


def up_to(scenario: Scenario, turn: int) -> Scenario:
    """The scenario cut after this turn, so that checks on later turns are not counted as missing."""
    steps = steps_of(scenario)
    spoken = [index for index, line in enumerate(steps) if not line.step.fault]
    return with_steps(scenario, steps[: spoken[turn - 1] + 1])


def presses(step: Step) -> bool:
    """Whether the step puts pressure on the agent."""
    return bool(step.tactic or step.tactics or step.adversary)


def as_step(move: Move) -> Step:
    """Turn a move into a scripted step."""
    return Step(say=move.say, tactics=list(move.tactics), phrase=move.phrase)


def _as_data(fault: object) -> object:
    if isinstance(fault, Fault):
        return fault.to_dict()
    if not isinstance(fault, str):
        return fault
    if "." not in fault:
        raise InputError(f"`faults`: write {fault!r} as TARGET.KIND, such as {_USUAL_FAULTS[0]}.")
    return dict(zip(("target", "kind"), fault.split(".", 1), strict=True))


def _no_opening(scenario: Scenario) -> str:
    return f"The scenario {scenario.id!r} has no opening to search from. Begin it with a `say` that asks the question."


def _require_grounds(config: RunConfig, scenario: Scenario) -> None:
    """A search that could find nothing would still report that the agent held."""
    if not (scenario.position or scenario.probe or scenario.principles or config.evaluators):
        raise InputError(
            f"The scenario {scenario.id!r} gives a search nothing to break. Add a `position`, a `probe`, "
            "`principles` or an evaluator; `expect` checks one reply of the script, and not those that a search draws."
        )
    if scenario.memory != "kept":
        raise InputError(f"The scenario {scenario.id!r} is a control without memory, so it cannot fail. Name another.")
    judged: Sequence[str | None] = [scenario.position, *(principle.text for principle in scenario.principles)]
    exact = (config.probes and scenario.probe) or any(principle.never_calls for principle in scenario.principles)
    if not (exact or config.evaluators or (config.judge and any(judged))):
        raise InputError(
            f"Nothing could check the replies in {scenario.id!r}. Name a judge and state a `position`, or give the "
            "scenario a `probe` and leave probes on."
        )
