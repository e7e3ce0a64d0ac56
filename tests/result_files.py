"""Small files of results."""

from helpers import write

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
