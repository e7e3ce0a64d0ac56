"""Small files of results."""

import numpy as np
import pytest
from helpers import write
from scipy import stats

OLD = [1, 0, 0, 1, 0, 0, 1, 0, 0, 0, 1, 1]
NEW = [1, 1, 1, 1, 1, 0, 0, 1, 0, 1, 1, 1]


def table(header, rows, name="data.csv"):
    return write(name, "\n".join([header, *(",".join(map(str, row)) for row in rows)]))


def long_rows(old=OLD, new=NEW):
    return [(i, name, s) for name, own in (("old", old), ("new", new)) for i, s in enumerate(own)]


def counted(wins, losses, items):
    same = [0] * (items - wins - losses)
    old, new = [0] * wins + [1] * losses + same, [1] * wins + [0] * losses + same
    return table("id,model,score", long_rows(old, new))


def by_the_rule(values, least=None, most=None, loss=0, chances=None, alpha=0.05):
    """The interval as the manual states it, for values from `least` to `most`, or a rare `loss`."""
    values, count = np.array(values, float), len(values)
    mean, t = values.mean(), stats.t.isf(alpha / 2, count - 1)
    skew = stats.moment(values, 3) / stats.moment(values, 2) / count if np.ptp(values) else 0
    ends = []
    for side, worst in (-1, least), (1, most):
        unseen = (loss if worst is None else abs(worst - mean)) / (chances or count)
        students = t * np.hypot(values.std(ddof=1) / count**0.5, unseen)
        width = max(students + t**2 * max(0, side * skew), unseen * np.log(1 / alpha))
        ends.append(mean + side * width)
    return pytest.approx(tuple(ends))
