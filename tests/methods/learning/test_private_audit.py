import json
import traceback
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langgraph.store.base import PutOp
from langgraph.store.memory import InMemoryStore
from langgraph.store.sqlite import SqliteStore

from langgraph_identity_eval import IdentityEvalError
from langgraph_identity_eval.methods.learning import records
from langgraph_identity_eval.methods.learning.audit import audit

QUIET = {"choice": "Software", "confirmations": 0, "previous_value": None, "applications": 0}
REVISED = {"choice": "Hosting", "confirmations": 0, "previous_value": "Software", "applications": 7}
FLAGS = {"confirmation": "absent", "revision": "present", "application": "present", "evaluation": "not recorded"}
CLEAN = "choice,confirmations,previous_value,applications\nSoftware,0,,0\nHosting,0,Software,7\n"


def flags(source, fields=None, **options):
    return {name: flag.presence for name, flag in audit(source, fields, **options).flags.items()}


def fill(store, values, namespace=("rules", "u1")):
    store.batch([PutOp(namespace, f"key{index}", value) for index, value in enumerate(values)])
    return store


def saved(path, text):
    path.write_bytes(text.encode())
    return path


@pytest.fixture(params=["memory", "sqlite"])
def store(request, tmp_path):
    if request.param == "memory":
        yield InMemoryStore()
        return
    with SqliteStore.from_conn_string(str(tmp_path / "store.db")) as opened:
        opened.setup()
        yield opened


@pytest.mark.parametrize("place", [0, 11, 24])
def test_one_record_is_found_on_any_page(store, place, monkeypatch):
    monkeypatch.setattr(records, "_PAGE", 4)
    assert flags(fill(store, [REVISED if index == place else QUIET for index in range(25)])) == FLAGS


def test_a_namespace_leaves_out_those_that_only_start_alike(store):
    fill(fill(store, [QUIET]), [REVISED], ("rules", "u10"))
    assert flags(store, namespace="rules/u1")["revision"] == "absent"
    assert flags(store, namespace="rules")["revision"] == "present"


def test_the_store_is_left_as_it_was(store):
    def contents():
        return [item.dict() for item in store.search(())], store.list_namespaces()

    fill(store, [QUIET, REVISED])
    before = contents()
    audit(store)
    audit(store, namespace="elsewhere")
    assert contents() == before


def test_the_file_of_a_sqlite_store_is_read_without_a_change(tmp_path, command):
    path = tmp_path / "store.db"
    with SqliteStore.from_conn_string(str(path)) as opened:
        opened.setup()
        fill(opened, [QUIET, REVISED])
    before = path.read_bytes()
    done = command("audit", path, "--json")
    assert {name: flag["presence"] for name, flag in json.loads(done.out)["flags"].items()} == FLAGS
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "sep=;\n" + CLEAN.replace(",", ";").replace(";0", ";0,00"),
        CLEAN.replace(",", "\t"),
        "Memory export,,,\n,,,\n" + CLEAN.replace("\nHosting", "\n,,,\n\nHosting"),
        CLEAN.replace("previous_value", " Previous Value ").replace("confirmations", "CONFIRMATIONS"),
        CLEAN.replace("Software,0,,0", '"Soft,\nware","0",NULL,FALSE'),
        CLEAN + CLEAN,
    ],
)
def test_a_csv_as_spreadsheets_save_it_reads_as_a_clean_one(tmp_path, text):
    assert flags(saved(tmp_path / "export.csv", text)) == FLAGS


def test_fields_are_mapped_by_path_and_a_counter_may_start_at_one(tmp_path):
    row = {"key": "k", "value": {"stats": {"seen": 1, "used": 2}, "history": [], "checks": [{"ok": False}]}}
    fields = {
        "confirmation": "stats.seen>1",
        "application": "stats.used",
        "revision": "history",
        "evaluation": "checks",
    }
    assert flags(saved(tmp_path / "export.jsonl", json.dumps(row)), fields) == {
        "confirmation": "absent",
        "revision": "absent",
        "application": "present",
        "evaluation": "present",
    }


MARKERS = st.text("abcdefghijklmnopqrstuvwxyzя0123456789", min_size=6, max_size=12).map("Zq{}".format)


def marked(marker, count):
    return [{**REVISED, "previous_value": marker, "applications": count + 4000, marker: marker}] * count


@given(marker=MARKERS, count=st.integers(1, 300))
def test_the_output_depends_on_neither_the_contents_nor_the_count(tmp_path_factory, marker, count):
    folder, values = tmp_path_factory.mktemp("export"), marked(marker, count)
    table = [list(values[0]), *(["" if v is None else str(v) for v in value.values()] for value in values)]
    plain = audit(fill(InMemoryStore(), [REVISED]))
    for source in (
        fill(InMemoryStore(), values, (marker,)),
        saved(folder / "a.jsonl", "\n".join(map(json.dumps, values))),
        saved(folder / "a.csv", "\n".join(map(",".join, table))),
    ):
        found = audit(source)
        assert (found, found.to_dict(), found.section()) == (plain, plain.to_dict(), plain.section())


def refusal(source, fields=None):
    with pytest.raises(IdentityEvalError) as caught:
        audit(source, fields)
    assert caught.value.__context__ is None
    return "".join(traceback.format_exception_only(caught.value))


@given(marker=MARKERS, count=st.integers(1, 300))
def test_an_error_depends_on_neither_the_contents_nor_the_count(tmp_path_factory, marker, count):
    folder = tmp_path_factory.mktemp("export")

    def messages(word, size):
        class Broken(InMemoryStore):
            def batch(self, ops):
                raise RuntimeError(f"{word} in row {size}")

        rows = f'{{"applications": "{word}"}}\n' * size
        (folder / "latin.csv").write_bytes(f"applications\n{word}\n".encode() * size + b"\xff")
        return [
            refusal(Broken()),
            refusal(saved(folder / "torn.jsonl", f'{rows}{{"{word}')),
            refusal(saved(folder / "text.jsonl", rows), {"application": "applications>1"}),
            refusal(saved(folder / "headless.csv", f"{word},1\n" * size)),
            refusal(saved(folder / "wide.csv", "applications\n" + "1\n" * size + f"1,{word}\n")),
            refusal(saved(folder / "quote.csv", "applications\n" + "1\n" * size + f'"{word}\n')),
            refusal(saved(folder / "other.db", word * 100)),
            refusal(folder / "latin.csv"),
        ]

    assert messages(marker, count) == messages("other", 1)


def test_the_command_prints_the_flags_with_their_limits_and_nothing_of_the_records(command, tmp_path):
    source = "from tests.methods.learning.test_private_audit import *\n"
    source += f"store = fill(InMemoryStore(), {marked('Zq77x', 137)})"
    saved(tmp_path / "app_store.py", source)
    done = command("audit", "app_store.py:store")
    assert done.code == 0
    assert "snapshot" in done.out
    assert "a counter can outlive a revision" in " ".join(done.out.split())
    assert not any(map(str.isdigit, done.out + done.err))
    assert "Zq" not in done.out + done.err


def test_a_mapping_that_fits_no_record_is_not_a_success(command, tmp_path):
    assert command("audit", saved(tmp_path / "a.jsonl", '{"seen": 1}')).code == 3
    assert command("audit", "a.jsonl", "--confirmation", "seen").code == 0


def test_a_file_is_never_held_in_memory(tmp_path):
    path = saved(tmp_path / "big.jsonl", (json.dumps({**QUIET, "note": "x" * 2000}) + "\n") * 2000)
    tracemalloc.start()
    audit(path)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < path.stat().st_size / 10
