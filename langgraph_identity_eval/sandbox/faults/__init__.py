"""Fault injection: damage to the memory of a forked sandbox. The kinds of fault are listed in `schema/fault.py`.

`inject.py` is the way in. It hands each fault to the module for its target: `checkpoint.py`, `store.py`, `files.py`, or
`other_user.py` for `cross_user`. They share `spec.py`, which fills in a fault's open settings and records its effect,
`messages.py`, which edits a list of messages, and `text.py`, which edits the text inside any value. `in_place.py` makes
the same edits to a running graph's own memory, for `memory_fault_node`.
"""
