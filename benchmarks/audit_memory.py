"""The audit's peak memory on a million records, in each kind of file.

python benchmarks/audit_memory.py [RECORDS]

The only revision is in the last record and no record has an evaluation, so every record has to be read.
"""

import csv
import json
import os
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from langgraph.store.sqlite import SqliteStore

COMMAND = [sys.executable, "-c", "from langgraph_identity_eval.cli import main; main()", "audit", "--json"]


def records(count):
    for number in range(count):
        yield {
            "vendor": f"Vendor {number}",
            "note": "Subscription invoices from this vendor are filed under one category. " * 3,
            "confirmations": number % 3,
            "applications": number % 5,
            "previous_value": "Software" if number == count - 1 else None,
        }


def write_jsonl(path, count):
    with path.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(record) + "\n" for record in records(count))


def write_csv(path, count):
    with path.open("w", encoding="utf-8", newline="") as file:
        table = csv.DictWriter(file, next(records(1)))
        table.writeheader()
        table.writerows(records(count))


def write_store(path, count):
    with SqliteStore.from_conn_string(str(path)) as store:
        store.setup()
    rows = (("rules", record["vendor"], json.dumps(record)) for record in records(count))
    with closing(sqlite3.connect(path)) as database, database:
        database.executemany("INSERT INTO store (prefix, key, value) VALUES (?, ?, ?)", rows)


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 1_000_000
    for name, write in {"export.jsonl": write_jsonl, "export.csv": write_csv, "store.db": write_store}.items():
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, name)
            write(path, count)
            with subprocess.Popen([*COMMAND, path], stdout=subprocess.PIPE) as child:
                revision = json.load(child.stdout)["flags"]["revision"]["presence"]
                usage = os.wait4(child.pid, 0)[2]
            peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
            print(
                f"{name}: {count:,} records, {path.stat().st_size / 1e6:.0f} MB, revision {revision}, "
                f"peak {peak:.0f} MB, {usage.ru_utime + usage.ru_stime:.0f} s of CPU"
            )
