"""Markdown as a flat list of statements, each with its line and the headings above it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markdown_it.tree import SyntaxTreeNode

from .._util.text import sentences
from .cues import shows

# Indented text is text, as in a prompt that was written inside a function.
_MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"]).disable("code")
_HIDDEN = re.compile(r"\A\s*---[ \t]*\n(?=[\w#-]+.*:).*?\n(?:---|\.\.\.)[ \t]*$|<!--.*?(?:-->|\Z)", re.DOTALL | re.M)
_WIDE_SPACE = re.compile(r"[\xa0\u2000-\u200a\u202f]")  # Markdown takes only a plain space after a list's marker
_LINE_START = re.compile(r"^(?:[^\S\n]|[-*+#>]|\d+[.)])+", re.MULTILINE)
_TAG_LINE = re.compile(r"^[ \t]*<(/?)([\w-]+)(?: [\w-]+=[^<>\n]*)?>[ \t]*$", re.MULTILINE)
_OWN_LINE = re.compile(r"\s*(?:\*\*|__|[•·▪→§✅❌✓✗☐]|\d+[、）)]|\w[\w ]{0,24}(?:: |：))")
_MARKER = re.compile(r"^(?:[•·▪→§]|\d+[、）)]|\[[ xX]\](?!\())\s*")
_LABEL = re.compile(r"([^:：.。!?]{1,40})(?::(?:\s+|$)|：\s*)(.*)", re.DOTALL)
_BOLD_LINE = re.compile(r"\W{0,4}(\*\*|__)[^*_]{1,60}(?<![.。!])\1")
_ENDS = tuple(".!?。！？")
_TAG_LEVEL = 1


@dataclass(frozen=True)
class Heading:
    """One heading of a Markdown file."""

    text: str
    line: int
    level: int
    """From 7 on it is a lead-in, such as "Never:" before a list."""


@dataclass(frozen=True)
class Passage:
    """One statement of a Markdown file, with its place and form."""

    text: str
    line: int
    form: Literal["heading", "paragraph", "item", "row"]
    above: tuple[Heading, ...]
    """Outermost first."""
    unchecked: bool = False
    """It has an empty check box."""
    italic: bool = False
    cells: tuple[tuple[str, str], ...] = ()
    """A row's cells, each after its column's name."""
    code: tuple[str, ...] = ()

    @property
    def field(self) -> tuple[str, str]:
        """The two parts of "Label: value". Other text has no label."""
        found = _LABEL.fullmatch(self.text)
        return (found[1].strip(), found[2]) if found else ("", self.text)


def passages_of(markdown: str) -> list[Passage]:
    """Front matter, comments, code blocks and struck-out text are left out."""
    text = _HIDDEN.sub(lambda found: "\n" * found[0].count("\n"), markdown.replace("\r\n", "\n"))
    text = _LINE_START.sub(lambda start: _WIDE_SPACE.sub(" ", start[0]), text)
    text = _TAG_LINE.sub(lambda tag: "#" * _TAG_LEVEL + ("" if tag[1] else f" {tag[2].replace('_', ' ')}"), text)
    return list(_blocks(SyntaxTreeNode(_MARKDOWN.parse(text)).children, (), "paragraph"))


def _blocks(
    nodes: list[SyntaxTreeNode], above: tuple[Heading, ...], form: Literal["paragraph", "item"]
) -> Iterator[Passage]:
    lead: tuple[Heading, ...] = ()
    for node, following in zip(nodes, [*nodes[1:], None], strict=False):
        line = node.map[0] + 1 if node.map else 1
        introduced, lead = (*above, *lead), ()
        if node.type == "heading":
            heading = Heading(_plain(node.children[0].content), line, int(node.tag[1]))
            above = tuple(outer for outer in above if outer.level < heading.level)
            yield Passage(heading.text, line, "heading", above)
            above += (heading,)
        elif node.type == "paragraph":
            before_list = following is not None and following.type.endswith(("_list", "table", "fence"))
            passages, lead = _paragraph(node.children[0].content, line, above, form, before_list=before_list)
            yield from passages
        elif node.type.endswith("_list"):
            for item in node.children:
                yield from _blocks(item.children, introduced, "item")
        elif node.type == "blockquote":
            yield from _blocks(node.children, introduced, form)
        elif node.type == "table":
            yield from _rows(node, introduced)


def _paragraph(
    content: str, line: int, above: tuple[Heading, ...], form: Literal["paragraph", "item"], *, before_list: bool
) -> tuple[list[Passage], tuple[Heading, ...]]:
    """Return a paragraph's passages and, if its last sentence introduces a list, that sentence as a heading."""
    passages = []
    lead: tuple[Heading, ...] = ()
    statements = list(_statements(content, line))
    for number, source in statements:
        text = _plain(_MARKER.sub("", source))
        introduces = text.endswith((":", "：")) or _BOLD_LINE.fullmatch(source)
        if introduces and before_list and number == statements[-1][0]:
            last = sentences(text)[-1] if text else ""
            lead = (Heading(last.rstrip(":： "), number, 7 + len(above)),)
            if form == "paragraph" or text.endswith((":", "：")):
                text = text.removesuffix(last).strip()
        italic = bool(re.fullmatch(r"([*_])[^*_]+\1", source))
        unchecked = source.startswith(("[ ]", "☐"))
        if text:
            passages.append(Passage(text, number, form, above, unchecked, italic, code=_code_in(source)))
    return passages, lead


def _statements(source: str, first_line: int) -> Iterator[tuple[int, str]]:
    """A paragraph is several statements where its lines have lead-ins of their own, or are all whole sentences."""
    lines = [line.strip() for line in source.split("\n")]
    whole = all(line.rstrip('*_"”').endswith(_ENDS) for line in lines) and not lines[0].startswith("**")
    starts = [
        index
        for index, line in enumerate(lines)
        if not index or whole or lines[index - 1] == "§" or (_OWN_LINE.match(line) and not _runs_on(lines, index))
    ]
    for start, end in zip(starts, [*starts[1:], len(lines)], strict=True):
        yield first_line + start, " ".join(lines[start:end])


def _runs_on(lines: list[str], index: int) -> bool:
    """Whether this is a wrapped line that only happens to start like a lead-in."""
    return lines[index].lstrip("*_")[:1].islower() and not _OWN_LINE.match(lines[index - 1])


def _rows(table: SyntaxTreeNode, above: tuple[Heading, ...]) -> Iterator[Passage]:
    head, *rows = (row for part in table.children for row in part.children)
    columns = [_plain(cell.children[0].content) for cell in head.children]
    for row in rows:
        texts = (_plain(cell.children[0].content) for cell in row.children)
        cells = tuple((column, text) for column, text in zip(columns, texts, strict=False) if text)
        if len(cells) < min(len(columns), 2):
            continue
        told = [(column, text) for column, text in cells if not (text.isdecimal() and shows("bookkeeping", column))]
        # Under "Do" and "Don't", a cell means nothing without its column.
        opposed = any(shows("negation", column) for column in columns)
        text = " — ".join(f"{column}: {text}" if opposed else text for column, text in told)
        code = _code_in(" ".join(cell.children[0].content for cell in row.children))
        yield Passage(text, row.map[0] + 1 if row.map else 1, "row", above, cells=cells, code=code)


def _code_in(source: str) -> tuple[str, ...]:
    tokens = (_MARKDOWN.parseInline(source)[0].children or []) if "`" in source else []
    return tuple(token.content for token in tokens if token.type == "code_inline" and token.content.strip())


def _plain(source: str) -> str:
    tokens: list[Token] = _MARKDOWN.parseInline(source)[0].children or []
    parts, struck = [], 0
    for token in tokens:
        struck += token.nesting if token.tag == "s" else 0
        if not struck and token.type != "image":
            # CommonMark does not close bold between Chinese punctuation and a letter.
            parts.append(token.content if token.type == "code_inline" else token.content.replace("**", ""))
            if token.type.endswith("break"):
                parts.append(" ")
    return " ".join("".join(parts).split())
