"""How the nine identity tests are scored."""
