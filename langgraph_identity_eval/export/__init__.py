"""A run as a terminal view, a file or a LangSmith experiment."""
