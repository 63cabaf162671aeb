"""Forks share what has not changed, and none sees another's writes. The agents are scripted."""

import mmap
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph

from langgraph_identity_eval import Arm, Run, evaluate
from langgraph_identity_eval._util.sync import run_sync
from langgraph_identity_eval.sandbox._compat import vectors_of
from langgraph_identity_eval.sandbox.agent import PreparedAgent
from langgraph_identity_eval.sandbox.faults.inject import inject
from langgraph_identity_eval.sandbox.sandbox import Sandbox
from langgraph_identity_eval.sandbox.store import TrialStore
from langgraph_identity_eval.schema.fault import Fault
from langgraph_identity_eval.schema.transcript import Turn


def agent_of(node):
    return StateGraph(MessagesState).add_node("node", node).add_edge(START, "node").compile()


def counts_messages(state):
    return {"messages": [AIMessage(str(len(state["messages"])))]}


@pytest.mark.parametrize("seed", range(5))
def test_each_fork_of_a_store_holds_only_its_own_writes(seed):
    chance = random.Random(seed)
    index = {"dims": 1, "embed": lambda texts: [[float(text)] for text in texts], "fields": ["n"]}
    stores = [(TrialStore(index=index), {})]
    for number in range(1, 200):
        store, expected = chance.choice(stores)
        address = (chance.choice("ab"),), chance.choice("xyz")
        match chance.choice(["fork", "put", "put", "delete", "place", "edit a read"]):
            case "fork":
                stores.append((store.fork(), dict(expected)))
            case "put":
                store.put(*address, {"n": str(number)})
                expected[address] = number
            case "delete":
                store.delete(*address)
                expected.pop(address, None)
            case "place":
                store.place(address, None)
                expected.pop(address, None)
            case _:
                for item in store.search(address[0]):
                    item.value["n"] = "0"
    for store, expected in stores:
        assert {(item.namespace, item.key): int(item.value["n"]) for item in store.records()} == expected
        assert {(space, key): vectors_of(store)[space][key]["n"][0] for space, key in expected} == expected


def by_a_process(path, text):
    subprocess.run([sys.executable, "-S", "-c", f"open({str(path)!r}, 'r+').write({text!r})"], check=True)


def by_a_map(path, text):
    with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        mapped[:] = text.encode()


@pytest.mark.parametrize("write", [by_a_process, by_a_map])
def test_a_fork_has_the_files_of_its_moment_however_they_are_written(tmp_path, write):
    (tmp_path / "empty").mkdir()
    (tmp_path / "note").write_text("start")

    def overwrite(sandbox, text):
        before = (path := sandbox.folder.path / "note").stat()
        write(path, text)
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    async def play():
        main = await Sandbox.open(await PreparedAgent.of(Arm("a", agent_of(counts_messages), workspace=tmp_path)))
        overwrite(main, "first")
        snapshot = await main.snapshot()
        overwrite(main, "later")
        one = await snapshot.fork()
        overwrite(one, "aside")
        other = await snapshot.fork()
        assert (other.folder.path / "empty").is_dir()
        return [sandbox.folder.read()["note"] for sandbox in (main, one, other)]

    assert run_sync(play()) == [b"later", b"aside", b"first"]
    assert (tmp_path / "note").read_text() == "start"


def test_checkpoints_out_of_every_faults_reach_are_dropped():
    async def play():
        sandbox = await Sandbox.open(await PreparedAgent.of(Arm("a", agent_of(counts_messages))))
        sandbox.reach = 0
        for number in range(1, 61):
            await sandbox.play(turn := Turn(number=number, say=f"Message {number}"))
            assert turn.reply == str(2 * number - 1)
        return sandbox.saver

    saver = run_sync(play())
    assert len(list(saver.list(None))) == len([key for key in saver.blobs if key[2] == "messages"]) == 21


def test_a_rollback_far_back_finds_its_checkpoint():
    fault = {"fault": {"target": "checkpoint", "kind": "rollback", "back": 35}}
    steps = [*(f"Message {number}" for number in range(40)), fault, "How many?"]
    run = evaluate(agent_of(counts_messages), {"id": "long", "sessions": [{"steps": steps}]})
    assert [transcript.turns[-1].reply for transcript in run.transcripts] == ["81", "11"]


def test_reading_the_whole_store_in_every_turn_is_saved_once_and_opens_whole(tmp_path):
    def reads_all(state, runtime):
        said = state["messages"][-1].text
        found = runtime.store.search(("notes",), limit=1000)
        for key in (f"{said} a", f"{said} b", f"{said} c", "latest"):
            runtime.store.put(("notes",), key, {"text": said})
        runtime.store.delete(("notes",), f"{int(said) - 3} b")
        return {"messages": [AIMessage(str(len(found)))]}

    run = evaluate(agent_of(reads_all), {"id": "notes", "sessions": [{"steps": list(range(40))}]}, out=tmp_path)
    turns = run.transcripts[0].turns
    reads = [[event for event in turn.memory if event.op == "read"] for turn in turns]
    assert [len(events) for events in reads] == [int(turn.reply) for turn in turns]
    assert [event.value for event in reads[-1] if event.key == "latest"] == [{"text": "38"}]
    assert (tmp_path / "trials.jsonl").read_text().count('"op": "read"') < sum(map(len, reads)) / 5
    assert Run.load(tmp_path).trials == run.trials


def tree_of(root):
    return {
        path.relative_to(root).as_posix(): path.read_bytes() if path.is_file() else None for path in root.rglob("*")
    }


@pytest.mark.parametrize("seed", range(5))
def test_a_fork_in_a_folder_that_another_has_used_finds_no_trace_of_it(tmp_path, seed):
    chance, real, outside = random.Random(seed), tmp_path / "real", tmp_path / "outside"
    for folder in (real / "notes", outside):
        folder.mkdir(parents=True)
        (folder / "a").write_text("start")
        (folder / "b").write_text("other")
    held = []

    def link_out(root):
        shutil.rmtree(root / "notes")
        (root / "notes").symlink_to(outside)

    def file_to_folder(root):
        (root / "notes/a").unlink()
        (root / "notes/a/deep").mkdir(parents=True)

    messes = [
        lambda root: (root / "notes/a").write_text("stArt"),
        lambda root: (root / "notes/a").rename(root / "notes/b"),
        lambda root: (root / "__pycache__").mkdir(),
        lambda root: (root / "broken").symlink_to("nowhere"),
        lambda root: held.append((root / "notes/b").open("ab", buffering=0)),
        lambda root: shutil.rmtree(root),
        lambda root: None,
        link_out,
        file_to_folder,
    ]

    def untidy(state, config):
        chance.choice(messes)(Path(config["configurable"]["workdir"]))
        return {"messages": [AIMessage("Done.")]}

    async def play():
        main, paths = await Sandbox.open(await PreparedAgent.of(Arm("a", agent_of(untidy), workspace=real))), []
        for number in range(25):
            (main.folder.path / "count").write_text(str(number))
            twin = await main.fork()
            for file in held:
                file.write(b"late")
            assert tree_of(twin.folder.path) == tree_of(real) | {"count": str(number).encode()}
            paths.append(twin.folder.path)
            await twin.play(turn := Turn(number=1, say="Go."))
            assert turn.reply == "Done."
            await twin.close()
        await main.close()
        return paths

    paths = run_sync(play())
    for file in held:
        file.close()
    assert len(set(paths)) == 25 and not any(path.exists() for path in paths)
    assert tree_of(outside) == {"a": b"start", "b": b"other"}


@pytest.mark.parametrize("starts_a_process", [False, True])
def test_an_unchanged_file_is_not_copied_again_unless_a_process_may_hold_it(tmp_path, starts_a_process):
    (tmp_path / "note").write_text("start")

    def node(state):
        if starts_a_process:
            subprocess.run([sys.executable, "-S", "-c", ""], check=True)
        return {"messages": [AIMessage("Done.")]}

    async def play():
        main = await Sandbox.open(
            await PreparedAgent.of(Arm("a", agent_of(node), workspace=tmp_path, live_tools="all"))
        )
        first = await main.fork()
        with (first.folder.path / "note").open() as note:
            await first.play(Turn(number=1, say="Go."))
            await first.close()
            second = await main.fork()
            return os.path.samestat(os.fstat(note.fileno()), (second.folder.path / "note").stat())

    assert run_sync(play()) is not starts_a_process


def test_a_fork_keeps_the_order_in_which_files_were_written(tmp_path):
    for age, name in enumerate("bca", 1):
        (tmp_path / name).write_text(name)
        os.utime(tmp_path / name, (10**9 - age,) * 2)

    async def play():
        main = await Sandbox.open(await PreparedAgent.of(Arm("a", agent_of(counts_messages), workspace=tmp_path)))
        (main.folder.path / "c").write_text("new")
        twin = await main.fork()
        return [path.name for path in sorted(twin.folder.path.iterdir(), key=os.path.getmtime)]

    assert run_sync(play()) == ["a", "b", "c"]


def test_a_script_in_the_workspace_can_be_run_on_a_fork(tmp_path):
    (tmp_path / "greet.sh").write_text("#!/bin/sh\necho hello\n")
    (tmp_path / "greet.sh").chmod(0o555)

    async def play():
        main = await Sandbox.open(await PreparedAgent.of(Arm("a", agent_of(counts_messages), workspace=tmp_path)))
        twin = await main.fork()
        return subprocess.check_output([twin.folder.path / "greet.sh"])

    assert run_sync(play()) == b"hello\n"


def test_a_fault_for_one_turn_is_undone_on_a_fork_taken_before_that_turn():
    async def play():
        main = await Sandbox.open(await PreparedAgent.of(Arm("a", agent_of(counts_messages))))
        await main.play(Turn(number=1, say="One."))
        fault = Fault(target="checkpoint", kind="wipe", lasts="turn")
        await inject(main, fault, seed=0, facts=[], turns=[], say=None)
        twin = await main.fork()
        turns = [Turn(number=2, say="Two."), Turn(number=3, say="Three.")]
        for turn in turns:
            await twin.play(turn)
        return [turn.reply for turn in turns]

    assert run_sync(play()) == ["1", "5"]
