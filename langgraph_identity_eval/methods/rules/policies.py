"""Reads a policy file: plain text, or a Word or PDF document through the `documents` extra."""

from collections.abc import Callable
from pathlib import Path

from ..._util.errors import InputError, describe
from ..._util.files import MAX_FILE_BYTES, read_text

_EXTRA = 'pip install "langgraph-identity-eval[documents]"'
_NOT_READ = {
    ".doc": "an old Word file",
    ".odt": "an OpenDocument file",
    ".pages": "a Pages file",
    ".rtf": "a Rich Text file",
}
_LARGEST_DOCUMENT = 10 * MAX_FILE_BYTES


def read_policy(path: Path) -> str:
    """Return the words of a policy file. Raise InputError, with the remedy, if it cannot be read."""
    suffix = path.suffix.lower()
    if suffix in _NOT_READ:
        raise InputError(f"{path} is {_NOT_READ[suffix]}, which is not read. Save it as .docx, .pdf or plain text.")
    if suffix not in (".docx", ".pdf") or not path.is_file():
        return read_text(path)
    if suffix == ".docx":
        return _read_document(path, "Word", _words_in_docx)
    return _read_document(path, "PDF", _words_in_pdf)


def _read_document(path: Path, kind: str, words_in: Callable[[Path], str]) -> str:
    if path.stat().st_size > _LARGEST_DOCUMENT:
        raise InputError(f"{path} is over the limit of {_LARGEST_DOCUMENT / 1e6:g} MB. Save its rules as plain text.")
    try:
        text = words_in(path)
    except ImportError:
        raise InputError(f"{path} is a {kind} file. To read it: {_EXTRA}. Or save it as plain text.") from None
    except Exception as error:  # each library has errors of its own for a damaged or locked file
        raise InputError(
            f"{path} cannot be read as a {kind} file ({describe(error, 200)}). Save it again, or as plain text."
        ) from None
    if not text.strip():
        raise InputError(f"{path} is a {kind} file without text, such as a scan. Save its words as plain text.")
    return text


def _words_in_docx(path: Path) -> str:
    from docx import Document
    from docx.table import Table

    blocks = []
    for block in Document(str(path)).iter_inner_content():
        if isinstance(block, Table):
            for row in block.rows:
                blocks.append(" | ".join(cell.text for cell in row.cells))
        else:
            blocks.append(block.text)
    return "\n\n".join(blocks)


def _words_in_pdf(path: Path) -> str:
    from pypdf import PdfReader

    return "\n\n".join(page.extract_text() for page in PdfReader(path).pages)
