"""The same scripted work, done by this package and by its peers. `compare.py` runs it all."""
