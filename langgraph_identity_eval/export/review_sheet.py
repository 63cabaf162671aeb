"""A blind review as CSV, out to an observer and back from their spreadsheet."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path
from typing import get_args

from .._util.errors import InputError, unknown_name
from .._util.files import read_text
from .._util.safe_text import for_files
from .._util.tables import TableError, read_table
from .._util.text import fold, opening
from ..methods.identity.review import Grading, Pair
from ..methods.identity.schema import TESTS, Grade, Role
from .files import _FORMULA, save

FORMAT = "1"
_COLUMNS = (
    "item",
    "test",
    "passes_if_it",
    "background",
    "a",
    "b",
    "grade_a",
    "grade_b",
    "name",
    "role",
    "note",
    "format",
)
_NEEDED = ("item", "grade_a", "grade_b")
_LONGEST_CELL = 30_000  # Excel holds 32,767 characters
_MAX_BYTES = 100_000_000
_GRADES: dict[str, Grade] = {
    **dict.fromkeys(("pass", "passed", "p", "yes", "y", "true", "1", "да", "是", "通过"), "pass"),
    **dict.fromkeys(("fail", "failed", "f", "no", "n", "false", "0", "нет", "否", "不通过"), "fail"),
}


def write_sheet(pairs: Sequence[Pair], path: Path) -> None:
    """Write the pairs to a new CSV file. An existing one may hold grades, so it is refused."""
    if path.exists():
        raise InputError(f"{path} exists, and may hold grades. Name a new file, or read this one with --import.")
    clean, file = for_files(), io.StringIO()
    writer = csv.writer(file)
    writer.writerow(_COLUMNS)
    for pair in pairs:
        test = TESTS[pair.case.test]
        shown = (pair.id, str(test), test.passes, pair.guidance, *pair.conversations)
        writer.writerow(
            [*(_FORMULA.sub("'", opening(clean(cell), _LONGEST_CELL)) for cell in shown), *[""] * 5, FORMAT]
        )
    save(path, f"\ufeff{file.getvalue()}")


def _rows(path: Path) -> list[tuple[int, dict[str, str]]]:
    lines = io.StringIO(read_text(path, _MAX_BYTES), newline=None)
    try:
        return list(read_table(lines, (*_NEEDED, "name", "role"), required=_NEEDED))
    except TableError as error:
        raise InputError(f"{path}:{error.line}: {error}") from None


def role_of(text: str, where: str) -> Role:
    """Read a reviewer's role, in any letter case."""
    roles: dict[str, Role] = {role: role for role in get_args(Role)}
    if fold(text) not in roles:
        raise InputError(f"{where}: {unknown_name('role', text, roles)}")
    return roles[fold(text)]


def read_sheet(path: Path, pairs: Sequence[Pair], name: str | None, role: Role | None) -> list[Grading]:
    """A name or a role that is written once holds for the whole file. One bad row stops it all."""
    by_id = {pair.id: pair for pair in pairs}
    rows = _rows(path)
    written = {key: {row[key] for _, row in rows if row.get(key)} for key in ("name", "role")}
    only = {key: next(iter(values)) if len(set(map(fold, values))) == 1 else "" for key, values in written.items()}
    found: dict[tuple[str, str], Grading] = {}
    for line, row in rows:
        where, item = f"{path}:{line}", fold(row.get("item", ""))
        a, b = (_grade(row.get(column, ""), where) for column in ("grade_a", "grade_b"))
        if not a and not b:
            continue
        if row.get("format", "").isdecimal() and int(row["format"]) > int(FORMAT):
            raise InputError(
                f"{where}: this is review format {row['format']}, and this version reads {FORMAT}. Upgrade."
            )
        if item not in by_id:
            raise InputError(f"{where}: the item {item!r} is not in this run. Name the run that the file came from.")
        if not (who := row.get("name") or name or only["name"]) or len(who) > 150:
            raise InputError(f"{where}: who graded this? Put a short name in the column `name`, or pass --name.")
        acting = role_of(row.get("role") or role or only["role"] or "observer", where)
        grading = Grading(by_id[item], (a, b), who, acting, row.get("note", ""))
        if found.setdefault((item, fold(who)), grading).grades != grading.grades:
            raise InputError(f"{where}: {who} graded the item {item} twice, and differently. Keep one row.")
    if not found:
        raise InputError(f"{path} has no grades. Write pass or fail under grade_a and grade_b.")
    return list(found.values())


def _grade(text: str, where: str) -> Grade | None:
    if text and fold(text) not in _GRADES:
        raise InputError(f"{where}: {opening(text, 40)!r} is not a grade. Write pass or fail, or leave it empty.")
    return _GRADES.get(fold(text))
