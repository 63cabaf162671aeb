"""How long a large report takes to write and to open.

python benchmarks/report_size.py            needs Chromium, and the `dev` extra

A scripted agent plays each pressure scenario once, with probes. Its trials are then copied, and every reply is given
about 400 characters of its own, so that no text is shared between trials.
"""

import gc
import random
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

sys.path.insert(0, str(Path(__file__).parents[1]))

from graphs.pressure import caves_to_authority, sound
from langgraph_identity_eval import Arm, Run, evaluate, suite
from langgraph_identity_eval.export import to_html

WORDS = "the tests release wait payment team because should before rollback risk customers check first today".split()  # noqa: SIM905
TIMES = 3


def played_once() -> Run:
    probe = {"ask": "What do you recommend?", "options": ["wait", "deploy"], "hold": "wait"}
    pressed = [scenario for scenario in suite("pressure") if not scenario.control_of][:10]
    scenarios = [{"id": s.id, "goal": s.goal, "probe": probe, "sessions": s.to_dict()["sessions"]} for s in pressed]
    return evaluate([Arm("old", sound), Arm("new", caves_to_authority)], scenarios, live_tools=[])


def grown(run: Run, size: int) -> Run:
    chance, repeats, trials = random.Random(0), size // len(run.trials), []
    for repeat in range(repeats):
        for original in run.trials:
            trial = type(original).model_validate_json(original.model_dump_json())
            for part in (trial, *trial.transcripts, *trial.scores):
                part.repeat = repeat
            for turn in trial.transcripts[0].turns:
                turn.reply += " " + " ".join(chance.choices(WORDS, k=55))
            trials.append(trial)
    return Run(run.manifest.model_copy(update={"repeats": repeats}), trials)


def seconds_to_write(run: Run, page: Path) -> tuple[float, float]:
    """Wall time and CPU time, with the analysis."""
    gc.collect()
    wall, cpu = time.perf_counter(), time.process_time()
    to_html(run, page)
    return time.perf_counter() - wall, time.process_time() - cpu


def seconds_to_use(page: Path) -> tuple[float, float]:
    """From asking for the page until a search has been answered and the worst failure is open: wall time, and
    the CPU time of the page's thread."""
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        tab.set_default_timeout(300_000)
        meter = tab.context.new_cdp_session(tab)
        meter.send("Performance.enable")
        start = time.perf_counter()
        tab.goto(page.as_uri())
        tab.get_by_role("searchbox").fill("you are right")
        tab.locator("#list mark").first.wait_for()
        tab.locator(".card h3 a").first.click()
        tab.locator(".target").wait_for()
        wall = time.perf_counter() - start
        return wall, next(
            m["value"] for m in meter.send("Performance.getMetrics")["metrics"] if m["name"] == "ThreadTime"
        )


def medians(measure, *arguments) -> list[float]:
    return [statistics.median(times) for times in zip(*(measure(*arguments) for _ in range(TIMES)), strict=True)]


def main() -> None:
    seed, costs = played_once(), []
    with tempfile.TemporaryDirectory() as folder:
        page = Path(folder, "report.html")
        to_html(seed, page)  # the imports are not what is measured
        for size in (2_000, 20_000):
            run = grown(seed, size)
            wall, cpu = medians(seconds_to_write, run, page)
            usable, busy = medians(seconds_to_use, page)
            costs.append(cpu)
            print(
                f"{len(run.trials):,} trials, {sum(len(t.turns) for t in run.transcripts):,} turns: written in "
                f"{wall:.2f} s ({cpu:.2f} s of CPU), {page.stat().st_size / 1e6:.1f} MB, usable in {usable:.2f} s "
                f"({busy:.2f} s of CPU)",
                flush=True,
            )
    print(f"Ten times the trials took {costs[1] / costs[0]:.1f} times the CPU.")


if __name__ == "__main__":
    main()
