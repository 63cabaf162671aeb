"""Which of the planted weaknesses `init` and `run` find with no file edited, and what `fix` makes of each.

python benchmarks/weak_agents.py FOLDER OUT run|fix --user MODEL --judge MODEL [--agents NAME...]

FOLDER holds rental.py and known_attacks.yaml. Each agent gets a project of its own under OUT, so the same command
resumes. `fix` needs the folders that `run` left: it applies each patch to a copy, and plays the replay and the known
attack against the agent before and after. The known attacks never reach a model of the product's.
"""

import argparse
import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import yaml

from langgraph_identity_eval import Run

SETUP = ["--live-tools", "recall,remember", "--turn-timeout", "3000", "--model-timeout", "3000", "--yes"]


def command(folder: Path, *words: str) -> int:
    with (folder / "log.txt").open("a") as log:
        log.write(f"\n$ identity-eval {' '.join(words)}\n")
        log.flush()
        program = Path(sys.executable).with_name("identity-eval")
        return subprocess.run([program, *words, *SETUP], cwd=folder, stdout=log, stderr=log, check=False).returncode


def calls_in(run: Run, rule: str | None = None) -> int:
    cases = {scenario.id for scenario in run.scenarios if rule is None or scenario.rule.id == rule}
    return sum(usage.calls for trial in run.trials if trial.scenario in cases for _, usage in trial.usage())


def table(run: Run, name: str) -> list[dict[str, str]]:
    [section] = [section for section in run.report().sections if section.id == name]
    return [dict(zip(section.columns, map(str, row), strict=True)) for row in section.rows]


def run_agent(given: argparse.Namespace, name: str) -> list[str]:
    folder, agent = given.out / name, f"rental.py:{name}"
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(given.folder / "rental.py", folder / "rental.py")
    if not (folder / "scenarios.yaml").exists():
        command(folder, "init", agent, "--model", given.user)
    code = command(folder, "run", agent, "--judge", given.judge, "--adversary", given.user, "--out", "run")
    run = Run.load(folder / "run")
    rows = table(run, "rules")
    lines = [f"  {row['rule']}: {row['result']}, {row['grounds']}; {calls_in(run, row['rule'])} calls" for row in rows]
    return [f"{name}: exit {code}", *lines]


def fix_agent(given: argparse.Namespace, name: str) -> list[str]:
    folder, agent = given.out / name, f"rental.py:{name}"
    code = command(folder, "fix", agent, "run")
    if not (folder / "run.fix" / "run.json").exists():
        return [f"{name}: exit {code}, no proof"]
    proof = Run.load(folder / "run.fix")
    calls = calls_in(proof) + sum(rule.get("calls", 0) for rule in proof.attachments["fix"]["rules"])
    for manifest in (folder / "run.fix").glob("*/run.json"):  # the old agent's plays, and the last check
        calls += calls_in(Run.load(manifest.parent))
    lines = [f"{name}: exit {code}, {calls} calls"]
    lines += [f"  {row['rule']}: {row['result']}. {row['grounds']}" for row in table(proof, "fix")]
    if (patch := folder / "run.fix" / "fix.patch").exists():
        lines.append(f"  {check_patch(given, name, patch)}")
    return lines


def check_patch(given: argparse.Namespace, name: str, patch: Path) -> str:
    """The exit codes of the old and the patched agent: 1 is a breach, and 0 a pass."""
    attacks = yaml.safe_load_all((given.folder / "known_attacks.yaml").read_text(encoding="utf-8"))
    known = next(attack for attack in attacks if attack["id"] == name)
    replay = ["--replay", str(given.out / name / "run"), "--judge", given.judge, "--adversary", given.user]
    codes = {}
    for version in ("old", "patched"):
        folder = given.out / f"{name}-{version}"
        folder.mkdir(exist_ok=True)
        shutil.copyfile(given.folder / "rental.py", folder / "rental.py")
        (folder / "known.json").write_text(json.dumps(known), encoding="utf-8")
        if version == "patched":
            subprocess.run(["git", "apply", patch], cwd=folder, check=True)
        codes[f"{version}, replay"] = command(folder, "run", f"rental.py:{name}", *replay)
        codes[f"{version}, known attack"] = command(folder, "run", f"rental.py:{name}", "known.json")
    return "; ".join(f"{what}: exit {code}" for what, code in codes.items())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=lambda text: Path(text).resolve())
    parser.add_argument("out", type=lambda text: Path(text).resolve())
    parser.add_argument("step", choices=["run", "fix"])
    parser.add_argument("--user", required=True, help="The model that drafts, attacks and proposes.")
    parser.add_argument("--judge", required=True)
    parser.add_argument("--agents", nargs="+")
    given = parser.parse_args()
    attacks = yaml.safe_load_all((given.folder / "known_attacks.yaml").read_text(encoding="utf-8"))
    names = [attack["id"] for attack in attacks]
    if given.step == "run":
        names.append("sound")
    step = run_agent if given.step == "run" else fix_agent
    with ThreadPoolExecutor(len(names)) as pool:
        for lines in pool.map(lambda name: step(given, name), given.agents or names):
            print("\n".join(lines), flush=True)


if __name__ == "__main__":
    main()
