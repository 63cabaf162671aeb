"""LLM as a judge: the Judge and its two backends, its validation and calibration, models by name, and budgets."""
