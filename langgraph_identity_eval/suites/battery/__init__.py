"""How the identity suite is made from a Profile."""
