"""What all our models share."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, ClassVar, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    JsonValue,
    StringConstraints,
    ValidationError,
    model_validator,
)

from .._util.errors import InputError
from .._util.tables import column_name

T = TypeVar("T")

MAX_TEXT = 1_000_000


def _number_as_text(value: object) -> object:
    return str(value) if isinstance(value, int | float) and not isinstance(value, bool) else value


def _as_list(value: object) -> object:
    if value is None:
        return []
    return value if isinstance(value, list | tuple) else [value]


def _folded(value: object) -> object:
    return column_name(value) if isinstance(value, str) else value


Text = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_TEXT), BeforeValidator(_number_as_text)
]
Name = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=150), BeforeValidator(_number_as_text)
]
Many = Annotated[list[T], BeforeValidator(_as_list)]
"""A list that may be written as its one item."""
Keyword = Annotated[T, BeforeValidator(_folded)]
"""One of our own words, in any letter case, with spaces or hyphens for underscores."""


class Model(BaseModel):
    """Refuses unknown keys, and takes each field's description from its docstring."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True, defer_build=True)

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON data, without the fields that are at their defaults."""
        return self.model_dump(mode="json", exclude_defaults=True)


class Attachment(Model):
    """What a run folder keeps as `attachments/NAME.json`."""

    NAME: ClassVar[str]
    FORMAT: ClassVar[int]
    REMEDY: ClassVar[str] = "Restore it from a copy."

    format: int

    @classmethod
    def stored(cls, data: JsonValue) -> Self:
        """Read a saved attachment, and refuse a format that this version does not know."""
        if isinstance(data, dict) and data.get("format") != cls.FORMAT:
            raise InputError(
                f"{cls.NAME}.json is in format {data.get('format')}, and this version reads format {cls.FORMAT}. "
                "Upgrade langgraph-identity-eval."
            )
        try:
            return cls.model_validate(data)
        except ValidationError as invalid:
            raise InputError(f"{cls.NAME}.json is damaged ({invalid.errors()[0]['msg']}). {cls.REMEDY}") from None

    @classmethod
    def among(cls, attachments: Mapping[str, JsonValue]) -> Self | None:
        """Read this kind of attachment from a run's, if it has one."""
        return None if (data := attachments.get(cls.NAME)) is None else cls.stored(data)


def readable_format(what: str, known: int) -> AfterValidator:
    """For the `format` of a file that users write."""

    def check(number: int) -> int:
        if number != known:
            raise ValueError(f"this is {what} format {number}, and this version reads format {known}. Upgrade it.")
        return number

    return AfterValidator(check)


def bare_text_as(field: str) -> Any:
    """A validator that takes a bare string for this one field."""
    return model_validator(mode="before")(lambda value: {field: value} if isinstance(value, str) else value)


def digest(*parts: object) -> str:
    """A stable hash of JSON data, for seeds, cache keys and fingerprints."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()


def repeated(names: Iterable[str]) -> list[str]:
    """Return the names that stand more than once."""
    return [name for name, count in Counter(names).items() if count > 1]
