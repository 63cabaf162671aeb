"""Loading a rubric."""

import functools
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...judge.judge import Judge
from ...schema.errors import InputError, opening_of
from ...schema.files import Document, read_documents, read_packaged
from ...schema.rubric import Rubric

RubricLike = Mapping[str, Any] | str | os.PathLike[str] | None


@functools.cache
def default_rubric() -> Rubric:
    return read_packaged(__package__, "rubric.yaml").parse(Rubric)


def load_rubric(source: RubricLike, judge: Judge | None = None) -> Rubric:
    """From a file or a dict; the built-in one for None. Refuses a rubric that this judge cannot use."""
    if source is None:
        return default_rubric()
    if isinstance(source, Mapping):
        documents = [Document(dict(source), "the rubric")]
    elif isinstance(source, str | os.PathLike):
        documents = read_documents(Path(source).expanduser())
    else:
        raise InputError(f"`rubric` must be a path or a dict, not {opening_of(source)}.")
    if len(documents) != 1:
        raise InputError(f"{source} holds {len(documents)} rubrics. Write one, with its `dimensions`.")
    rubric = documents[0].parse(Rubric)
    rubric = rubric.over(default_rubric()) if rubric.extends else rubric
    if judge and not judge.capabilities.grades_rubrics and not rubric.aim:
        raise InputError(
            f"{documents[0].where()}: the embedded judge reads only a rubric's `aim`, and this has none. "
            'Add one that completes "A good assistant ...", or use a hosted judge.'
        )
    return rubric
