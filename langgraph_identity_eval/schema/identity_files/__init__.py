"""Reads an agent's own Markdown files, with no model."""
