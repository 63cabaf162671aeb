"""Built-in scenarios, and their expansion from a Profile or a claim."""
