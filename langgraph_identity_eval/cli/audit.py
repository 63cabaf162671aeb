"""`identity-eval audit`."""

import json
from typing import Annotated, Any

import typer
from typer import Argument, Option


def _field(meaning: str, default: str) -> Any:
    return Option(metavar="FIELD", help=f"The field that shows {meaning}.  [default: {default}]")


def audit(
    source: Annotated[
        str,
        Argument(metavar="SOURCE", help="A JSONL or CSV export, a SQLite Store's file, or a Store as file.py:name."),
    ],
    confirmation: Annotated[str | None, _field("a choice met again; 'seen>1' counts from 1", "confirmations")] = None,
    revision: Annotated[str | None, _field("a replaced value", "previous_value")] = None,
    application: Annotated[str | None, _field("selection for use", "applications")] = None,
    evaluation: Annotated[str | None, _field("a check", "evaluations")] = None,
    namespace: Annotated[str, Option(help="The part of a Store to read, as a/b.")] = "",
    as_json: Annotated[bool, Option("--json", help="Print the flags as JSON.")] = False,
) -> None:
    """Say which traces of learning a memory holds, and nothing of its contents."""
    from ..analysis.audit import audit as audit_of
    from ..export.terminal import print_section
    from .playing import console

    given = {"confirmation": confirmation, "revision": revision, "application": application, "evaluation": evaluation}
    fields = {trace: field for trace, field in given.items() if field is not None}
    result = audit_of(_store_or_path(source), fields, namespace=namespace)
    if as_json:
        print(json.dumps(result.to_dict()))
    else:
        print_section(console(), result.section())
    raise typer.Exit(3 if all(flag.presence == "not recorded" for flag in result.flags.values()) else 0)


def _store_or_path(source: str) -> Any:
    from pathlib import Path

    from ..schema.errors import InputError
    from .agents import load_agent

    name = source.rpartition(":")[2]
    if Path(source).is_file() or name == source or not name.replace(".", "_").isidentifier():
        return source
    try:
        found = load_agent(source)
    except InputError:
        raise InputError(
            f"{source} cannot be loaded. The reason may quote a record, so import it yourself to see it."
        ) from None
    return getattr(found, "store", None) or found
