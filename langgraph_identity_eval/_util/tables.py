"""CSV as spreadsheets save it: with any separator, a title above the header, blank rows, and the header repeated."""

import csv
import itertools
from collections.abc import Callable, Collection, Iterable, Iterator

MAX_CELL_CHARACTERS = 5_000_000
_ROWS_ABOVE_HEADER = 50
_DELIMITERS = ",;\t|"
_OPEN_QUOTE = 'a quote is out of place or never closed. Close it, and write a quote inside a cell twice ("").'


class TableError(Exception):
    """Its message is fixed text that holds nothing of the table. The line is kept apart."""

    def __init__(self, line: int, problem: str) -> None:
        super().__init__(problem)
        self.line = line


def column_name(cell: str) -> str:
    """`Grade A`, `grade-a` and `grade_a` are one name."""
    return "_".join(cell.casefold().replace("-", " ").split())


def read_table(
    lines: Iterable[str],
    columns: Collection[str],
    *,
    required: Collection[str] = (),
    name: Callable[[str], str] = column_name,
) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row by column, with its first line. No row is ever dropped in silence.

    Args:
        lines: The text, with its line ends. It is read as the rows are taken.
        columns: Those that the caller reads. The header is the row that names the most, and it tells the separator.
        required: Those that the header must name.
        name: Turns a header's cell into a column's name.
    """
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
    rest = iter(lines)
    top = list(itertools.islice(rest, _ROWS_ABOVE_HEADER))

    def named(place: tuple[int, str]) -> int:
        cells = next(csv.reader([top[place[0]]], delimiter=place[1], skipinitialspace=True), [])
        found = set(map(name, cells))
        return len(found.intersection(columns)) if found.issuperset(required) else 0

    best = max(itertools.product(range(len(top)), _DELIMITERS), key=named, default=None)
    if best is None or not named(best):
        wanted = f"the columns {', '.join(required)}" if required else "any of the mapped fields"
        raise TableError(1, f"no row near the top names {wanted}. Add a header that does.")
    start, delimiter = best
    rows = _rows(itertools.chain(top[start:], rest), delimiter, start + 1)
    header = [name(cell) for cell in next(rows)[1]]
    if twice := [column for column in columns if header.count(column) > 1]:
        raise TableError(start + 1, f"the column {twice[0] if required else 'of a field'} appears twice. Keep one.")
    for line, cells in rows:
        if any(cells[len(header) :]):
            raise TableError(
                line, "a row has more cells than the header. Put quotes around cells that hold a separator."
            )
        if any(cells) and not all(name(cell) == column for cell, column in zip(cells, header, strict=False)):
            yield line, dict(itertools.zip_longest(header, cells[: len(header)], fillvalue=""))


def _rows(lines: Iterable[str], delimiter: str, line: int) -> Iterator[tuple[int, list[str]]]:
    taken: list[str] = []

    def noted() -> Iterator[str]:
        for text in lines:
            taken.append(text)
            yield text

    try:
        for cells in csv.reader(noted(), delimiter=delimiter, skipinitialspace=True, strict=True):
            # A later stray quote can close an open one. The lines between then still look like whole rows.
            # Two lines of prose can by chance, so two count only in the last column, where notes are typed.
            if len(cells) > 2 and (len(taken) > 2 or "\n" in cells[-1]):
                widths = {text.count(delimiter) + 1 for text in taken if text.strip()}
                if widths == {len(cells)}:
                    raise TableError(line, _OPEN_QUOTE)
            yield line, [cell.strip() for cell in cells]
            line += len(taken)
            taken.clear()
    except csv.Error:
        raise TableError(line, _OPEN_QUOTE) from None
