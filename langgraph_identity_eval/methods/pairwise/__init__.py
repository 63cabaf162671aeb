"""The blind comparison: a judge compares two arms' conversations on a rubric, in both orders."""
