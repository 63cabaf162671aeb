"""The nouns, their files and the errors."""
