"""The evaluation methods. Each is a package with its own schema, evaluators, report sections and data."""
