"""The files of `datasets/`. From the repository's root: python -m langgraph_identity_eval.suites.publishing"""

import json
from pathlib import Path
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from .._util.files import write_atomically
from ..api import suite
from ..engine.scenarios import example_of
from ..methods import all_methods
from ..schema.base import _as_list, _folded, _number_as_text
from ..schema.scenario import Scenario

SAMPLE_WORKSPACE = Path(__file__).parents[1] / "reference" / "workspace"


class _AsUsersWriteIt(GenerateJsonSchema):
    """Adds the shorthand that the validators accept, or an editor would mark a sound file as wrong."""

    def function_before_schema(self, schema: core_schema.BeforeValidatorFunctionSchema) -> JsonSchemaValue:
        strict, function = super().function_before_schema(schema), schema["function"]["function"]
        if function is _as_list:
            return {"anyOf": [strict, strict["items"], {"type": "null"}]}
        if function is _number_as_text:
            return {**strict, "type": ["string", "number"]}
        if function is _folded and "enum" in strict:  # the list stays, for completion
            spelt = ("".join(f"[{c.upper()}{c}]" if c != "_" else "[-_ ]" for c in word) for word in strict["enum"])
            return {"anyOf": [strict, {"type": "string", "pattern": f"^({'|'.join(spelt)})$"}]}
        return strict


def scenario_schema() -> dict[str, Any]:
    """Build the JSON Schema of a scenario file, as users write it."""
    schema = Scenario.model_json_schema(schema_generator=_AsUsersWriteIt)
    definitions = schema.pop("$defs")
    for name in ("Step", "Principle", "Tactic"):  # a message, a rule, and the path of a file of tactics
        definitions[name] = {"anyOf": [{"type": ["string", "number"]}, definitions[name]]}
    one = {"$ref": "#/$defs/Scenario"}
    return {
        "$schema": GenerateJsonSchema.schema_dialect,
        "title": "A scenario, or a list of them",
        "anyOf": [one, {"type": "array", "items": one}],
        "$defs": {"Scenario": schema, **definitions},
    }


def published_files(claim: Path) -> dict[str, str]:
    """Return the text of each published file, by its name."""
    sources = {"identity": SAMPLE_WORKSPACE, "drift": SAMPLE_WORKSPACE, "learning": claim}
    files = {"scenario.schema.json": json.dumps(scenario_schema(), indent=1, ensure_ascii=False) + "\n"}
    for name in sorted(all_methods().suites):
        examples = map(example_of, suite(name, sources.get(name)))
        files[f"{name}.jsonl"] = "".join(json.dumps(example, ensure_ascii=False) + "\n" for example in examples)
    for file in sorted(SAMPLE_WORKSPACE.rglob("*.md")):
        files[f"workspace/{file.relative_to(SAMPLE_WORKSPACE).as_posix()}"] = file.read_text(encoding="utf-8")
    return files


if __name__ == "__main__":
    for file_name, text in published_files(Path("examples/tessel_claim.yaml")).items():
        write_atomically(Path("datasets", file_name), text)
