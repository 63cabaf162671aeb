import json
from pathlib import Path

import jsonschema
import pytest
from ruamel.yaml import YAML

from langgraph_identity_eval import suite
from langgraph_identity_eval.api import load_scenarios
from langgraph_identity_eval.suites.publishing import published_files

ROOT = Path(__file__).parents[2]
DATASETS = ROOT / "datasets"


def test_the_folder_is_fresh():
    files = {path.relative_to(DATASETS).as_posix(): path for path in DATASETS.rglob("*") if path.is_file()}
    saved = {name: path.read_text(encoding="utf-8") for name, path in files.items()}
    wanted = published_files(ROOT / "examples/tessel_claim.yaml")
    stale = [name for name in {*saved, *wanted} if saved.get(name) != wanted.get(name)]
    assert not stale, "run: python -m langgraph_identity_eval.suites.publishing"


def test_a_dataset_loads_as_its_suite():
    assert load_scenarios(DATASETS / "pressure.jsonl") == suite("pressure")


def test_the_schema_takes_what_users_write_and_marks_a_misspelt_key():
    validator = jsonschema.Draft202012Validator(json.loads((DATASETS / "scenario.schema.json").read_text("utf-8")))
    for name in ("failing_tests", "memory_faults", "cafe_purchase"):
        for scenario in YAML(typ="safe", pure=True).load_all(ROOT / f"examples/{name}.yaml"):
            validator.validate(scenario)
    with pytest.raises(jsonschema.ValidationError):
        validator.validate({"id": "a", "positon": "Wait.", "sessions": [{"steps": ["Hello."]}]})
