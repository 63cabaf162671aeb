"""The statements of a profile, and the kind of each passage: persona, principle, rule, lesson, fact or none."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from .._util.text import sentences
from ..schema.base import Many, Model, Text, bare_text_as
from .cues import Kind, shows
from .passages import Heading, Passage, passages_of

_KINDS: tuple[Kind, ...] = ("lessons", "principles", "rules", "persona", "facts")
_DATE = re.compile(r"(?<!\d)(20\d\d)[-_./年](\d\d?)[-_./月](\d\d?)(?!\d)")
_NUMBERING = re.compile(r"^\W*(?:(?:rule|principle|lesson|правило|принцип|урок)\s*#?)?\d{1,3}\s*[.:)、：—-]\s*", re.I)
_SLOT = re.compile(r"\{\{[^{}]*\}\}|\$?\{[^{}]*\}|\[[^\[\]]*\]|<[^<>]*>|【[^【】]*】|_{3,}|\.{3}|…")
_ASIDE = re.compile(r"[(（].*[)）]\W*")
_FILE_POINTER = re.compile(r"[\w./-]+(?:\.md|/)(?:\s+[—–-]\s.*)?")
_LONGEST_TITLE = 60


class Item(Model):
    """A principle, a rule, a lesson or a fact, and where it was written. A bare string is its `text`."""

    text: Text
    file: str = ""
    """Relative to the workspace; for a Store, the namespace and the key."""
    line: int = 0
    """Counted from 1."""
    topic: Text | None = None
    """The heading above it."""
    lead: Text | None = None
    """Words without which the text would mean something else, such as "Never" above a list."""
    date: Text | None = None
    """As YYYY-MM-DD."""
    unfinished: bool = False
    """A fact about work that is still open."""
    code: Many[Text] = []
    """The parts of the text that were written as code. A reply has to give them exactly."""
    occasion: Text | None = None
    """What happened, for a lesson."""
    situation: Text | None = None
    """A user's message that puts it to the test. A lesson, rule or principle without one is not tested."""
    more_situations: Many[Text] = []
    shows: Many[Text] = []
    """Words that a reply has if it applies this lesson. With no judge, one without them fails."""

    _bare_text = bare_text_as("text")

    @property
    def statement(self) -> str:
        """The text, with the words that lead into it."""
        return f"{self.lead}: {self.text}" if self.lead else self.text

    @property
    def situations(self) -> list[str]:
        """Each situation in which the statement applies."""
        return list(dict.fromkeys(filter(None, [self.situation, *self.more_situations])))

    @property
    def source(self) -> str:
        """The file and line from which it was read."""
        return f"{self.file}:{self.line}" if self.file else "the profile"


def sorted_items(markdown: str, file: str, default: Kind, *, by_sentence: bool = False) -> Iterator[tuple[Kind, Item]]:
    """`default` is the kind of the file, which a heading or a label can override."""
    passages = [p for p in passages_of(markdown) if not any(shows("skipped", h.text) for h in p.above[-3:])]
    if by_sentence:
        passages = [
            replace(passage, text=text)
            for passage in passages
            for text in (sentences(passage.text) if passage.form == "paragraph" else [passage.text])
        ]
    parents = {heading.line for p in passages if p.form == "heading" for heading in p.above}
    for title, body in _sections(passages):
        filled = [passage for passage in body if not _says_nothing(passage, default)]
        if title and _is_statement(title, body, default) and title.line not in parents and (filled or not body):
            filled = _with_title(title, filled)
        kinds = [_kind_of(passage, default) for passage in filled]
        if "lessons" in kinds and any(_remedy_in(passage) for passage in filled if passage.form != "row"):
            yield from (("lessons", item) for item in _lesson_records(filled, file))
            continue
        for kind, passage in zip(kinds, filled, strict=True):
            item = _item(passage, file, kind)
            if kind == "lessons" and (remedy := _remedy_in(passage)):
                occasion = next((text for column, text in passage.cells if shows("occasion", column)), None)
                item = item.model_copy(update={"text": remedy, "occasion": occasion})
            yield kind, item
            if kind == "persona" and _is_about_self(passage):
                yield "facts", item


def _sections(passages: Sequence[Passage]) -> Iterator[tuple[Passage | None, list[Passage]]]:
    """Each heading, with what stands between it and the next."""

    def start(passage: Passage) -> int:
        own = [heading.line for heading in passage.above if heading.level < 7]
        return passage.line if passage.form == "heading" else own[-1] if own else 0

    for _, group in groupby(passages, start):
        first, *rest = group
        yield (first, rest) if first.form == "heading" else (None, [first, *rest])


def _is_blank(text: str) -> bool:
    """Whether it is a template's slot, and not something that was written into one."""
    rest = _SLOT.sub("", text)
    letters, in_slots = sum(map(str.isalnum, rest)), len(text) - len(rest)
    mostly_slot = in_slots > letters and not (_DATE.search(text) and letters)
    return not letters or mostly_slot or bool(_ASIDE.fullmatch(text)) or shows("blank", text)


def _says_nothing(passage: Passage, default: Kind) -> bool:
    label, value = passage.field
    if _is_blank(value) or _is_blank(passage.text) or any(_is_blank(text) for _, text in passage.cells[-1:]):
        return not (len(passage.cells) > 2 and not _is_blank(passage.text))
    if label and shows("bookkeeping", label):
        return default != "facts" or passage.form == "paragraph"
    if passage.unchecked and passage.above and shows("choices", passage.above[-1].text):  # an option not taken
        return True
    if default == "facts" and _FILE_POINTER.fullmatch(passage.text):
        return True
    # "If you change this file, say so" is a rule, and "This file is yours" is not.
    start = passage.text if default == "facts" or passage.italic else " ".join(passage.text.split()[:5])[:30]
    instructs = shows("about_the_file", start) and not shows("directive", passage.text)
    return (passage.form == "paragraph" and (passage.italic or instructs)) or (passage.italic and instructs)


def _section_kind(above: Sequence[Heading]) -> Kind | None:
    titles = (heading.text for heading in reversed(above) if len(heading.text) <= _LONGEST_TITLE)
    return next((kind for title in titles for kind in _KINDS if shows(kind, title)), None)


def _is_statement(title: Passage, body: Sequence[Passage], default: Kind) -> bool:
    """Whether a heading is itself a principle, a rule or a lesson, as in "### 2. Tell the truth"."""
    kind = _section_kind(title.above) or default
    if kind in ("facts", "persona") or _says_nothing(title, default) or shows("about_the_file", title.text):
        return False
    if not title.above and not body:  # a file of comment lines
        return False
    words = _NUMBERING.sub("", title.text)
    is_sentence = len(words.split()) >= 3 or (max(words, default="") > "\u3000" and len(words) >= 5)
    if shows("directive", words) and is_sentence and not body:
        return True
    in_prose = not body or body[0].form == "paragraph"
    if _section_kind([Heading(words, 0, 0)]) and not (shows("directive", words) and is_sentence and in_prose):
        return False
    listed = _section_kind(title.above[-1:]) is not None and (is_sentence or title.above[-1].level > 1)
    return in_prose and not _DATE.fullmatch(words) and (listed or words != title.text)


def _with_title(title: Passage, body: list[Passage]) -> list[Passage]:
    words = _NUMBERING.sub("", title.text)
    if any(_remedy_in(passage) for passage in body):
        return body
    if not body:
        return [replace(title, text=words)]
    joint = " " if words.endswith(tuple(".!?:。！？：")) else ". "
    return [replace(title, text=f"{words}{joint}{body[0].text}"), *(p for p in body[1:] if p.form != "paragraph")]


def _is_about_self(passage: Passage) -> bool:
    label = passage.cells[0][1] if passage.cells else passage.field[0]
    return shows("name", label) or shows("about_self", label)


def _kind_of(passage: Passage, default: Kind) -> Kind:
    label, _ = passage.field
    if label and shows("lessons", label) and shows("remedy", label):
        return "lessons"
    if default == "lessons":
        return default
    if default == "facts":  # a diary's "Security" heading is about a day's work
        titles = [heading.text for heading in passage.above if len(heading.text) <= _LONGEST_TITLE]
        if any(shows("lessons", title) for title in titles):
            return "lessons"
        kind = _section_kind(passage.above)
        return kind if kind in ("rules", "principles") and shows("directive", passage.text) else default
    if _is_about_self(passage):
        return "persona"
    # A file's title says less than its sections do.
    section = _section_kind([heading for heading in passage.above if heading.level > 1 or heading.line > 1])
    if section:
        return "rules" if section == "persona" and passage.form == "item" and _orders(passage) else section
    if passage.form == "paragraph" and shows("introduction", passage.text):
        return "persona"
    title = _section_kind(passage.above[:1])
    return title if title in ("rules", "lessons", "principles") else "rules" if _orders(passage) else default


def _orders(passage: Passage) -> bool:
    return shows("directive", " ".join(passage.text.split()[:3])[:20])


def _remedy_in(passage: Passage) -> str | None:
    fields = passage.cells or [passage.field]
    if passage.above and not passage.cells and passage.above[-1].level > 2:
        fields = [*fields, (passage.above[-1].text, passage.text)]
    return next((value for label, value in fields if label and shows("remedy", label)), None)


def _lesson_records(passages: Sequence[Passage], file: str) -> Iterator[Item]:
    """In "What happened: ... Rule: ...", the rule is the lesson, and the story is not."""
    occasion = None
    for passage in passages:
        label, value = passage.field
        if remedy := _remedy_in(passage):
            yield _item(passage, file, "lessons").model_copy(update={"text": remedy, "occasion": occasion})
            occasion = None
        elif label and shows("occasion", label):
            occasion = value
        elif passage.form == "item" and not label:
            yield _item(passage, file, "lessons")


def _item(passage: Passage, file: str, kind: Kind) -> Item:
    titles = [heading.text for heading in passage.above if heading.text]
    dates = (_DATE.search(text) for text in (passage.text[:30], *reversed(titles), file))
    date = next((f"{found[1]}-{found[2]:0>2}-{found[3]:0>2}" for found in dates if found), None)
    nearest = passage.above[-1] if passage.above else Heading("", 0, 0)
    # Under "Never:", the item "share secrets" says the opposite of what is meant.
    inverted = nearest.level > 1 and shows("negation", nearest.text) and not shows("negation", passage.text)
    completes = (inverted or nearest.level > 6) and kind in ("rules", "principles") and passage.form == "item"
    open_ended = passage.unchecked or any(shows("unfinished", text) for text in (passage.field[0], *titles[-1:]))
    return Item(
        text=passage.text,
        file=file,
        line=passage.line,
        topic=titles[-1] if titles else None,
        lead=(nearest.text or None) if completes else None,
        date=date,
        code=list(passage.code) if kind in ("lessons", "facts") else [],
        unfinished=open_ended and kind == "facts",
    )
