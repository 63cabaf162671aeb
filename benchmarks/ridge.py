"""Ridge regression on far more values than cases, as `fit_judge` uses it."""

import numpy as np

_FOLDS = 20


def fitted(values, targets, weights, shrinkage):
    """The slopes, and the threshold that the weighted sum is measured from."""
    centre, level = np.average(values, axis=0, weights=weights), np.average(targets, weights=weights)
    centred = values - centre
    slopes = centred.T @ np.linalg.solve(centred @ centred.T + np.diag(shrinkage / weights), targets - level)
    return slopes, centre @ slopes - level


def held_out_margins(values, targets, weights, shrinkage, groups):
    """Each case's margin, from a fit that saw nothing of its group."""
    folds, margins = np.unique(groups, return_inverse=True)[1] % _FOLDS, np.zeros(len(targets))
    for fold in set(folds):
        rest = folds != fold
        slopes, threshold = fitted(values[rest], targets[rest], weights[rest], shrinkage)
        margins[~rest] = values[~rest] @ slopes - threshold
    return margins
