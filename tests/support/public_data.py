"""Public data sets are not part of the project. A test that needs one skips where it is absent."""

import os
from pathlib import Path

PUBLIC_DATA = Path(os.environ.get("IDENTITY_EVAL_DATA") or Path(__file__).parents[3] / "shared/data")
