"""The reference agent: a persona over a workspace of Markdown files."""
