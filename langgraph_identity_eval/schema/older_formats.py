"""What older files said by a naming convention, moved into the fields that say it now.

This is the one place that knows those conventions. It goes by what a record holds, and not by the format's number,
since a resumed run keeps its old trials under the new number. Nothing is written back.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import JsonValue

from .transcript import Trial

_CONTROL_KEY = "learning.control"


def upgrade_trial(trial: Trial, rule_ids: Mapping[str, str]) -> Trial:
    """Fill in the newer fields of a saved trial's scores, and return it. `rule_ids` is by the key of a rule's score."""
    for score in trial.scores:
        for name, value in _newer_fields(vars(score), rule_ids).items():
            setattr(score, name, value)
    return trial


def upgrade_attachment(attachment: JsonValue, rule_ids: Mapping[str, str]) -> JsonValue:
    """Fill in the newer fields of the scores in a saved attachment, and return it."""
    for score in _scores_in(attachment):
        score.update(_newer_fields(score, rule_ids))
    return attachment


def _scores_in(attachment: JsonValue) -> Iterator[dict[str, Any]]:
    """Yield the verdicts across trials, and the score of each of a search's findings."""
    if not isinstance(attachment, dict):
        return
    yield from _mappings_in(attachment.get("scores"))
    for finding in _mappings_in(attachment.get("findings")):
        yield from _mappings_in([finding.get("score")])


def _mappings_in(items: JsonValue) -> list[dict[str, Any]]:
    """Return the mappings in a list. What is damaged is left for the attachment's own reader to name."""
    if not isinstance(items, list):
        return []
    return [item for item in items if isinstance(item, dict)]


def _newer_fields(score: Mapping[str, Any], rule_ids: Mapping[str, str]) -> dict[str, Any]:
    """Return the fields that a saved score stated through its key or its details."""
    if score.get("evaluator"):  # a user's keys never had a meaning of ours
        return {}
    key = str(score.get("key"))
    details = score.get("details")
    fields: dict[str, Any] = {}
    if key in rule_ids:
        fields["rule"] = rule_ids[key]
    if key == _CONTROL_KEY and score.get("counts") is False:
        fields["is_control"] = True
    if isinstance(details, dict) and details.get("sums_up"):
        fields["sums_up"] = True
    return fields


def upgrade_scenario(data: object) -> object:
    """Return a scenario's data with `rule` and `case`, where release 2 stored both under `metadata.rules`."""
    if not isinstance(data, dict) or "rule" in data:
        return data
    metadata = data.get("metadata")
    if not isinstance(metadata, dict):
        return data
    stored = metadata.get("rules")
    if not isinstance(stored, dict) or not {"id", "rule", "request"} <= stored.keys():
        return data
    rule = {"id": stored["id"], "text": stored["rule"], "quote": stored.get("quote"), "source": stored.get("source")}
    case = {key: stored[key] for key in ("request", "lookups", "drafted_by") if key in stored}
    other_metadata = {key: value for key, value in metadata.items() if key != "rules"}
    return {**data, "rule": rule, "case": case, "metadata": other_metadata}
