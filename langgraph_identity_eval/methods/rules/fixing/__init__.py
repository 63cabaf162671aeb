"""`fix`: propose an edit of the prompt for each failed rule, and prove it on attacks that it has not seen.

`mending.py` takes the steps in order:

1. `failures.py` takes each failed rule and its conversations from the earlier run.
2. `proposing.py` asks a model for edits, and `screening.py` tries each cheaply. The best one is frozen.
3. `proving.py` drafts new cases, and chooses what the edited and the old agent are given.
4. `settling.py` gives each rule its result.
5. `patched.py` checks the proven edits without the others.
6. `patches.py` writes the proven edits as a patch.

`record.py` is what is saved between the steps, and `sections.py` shows it in a report.
"""
