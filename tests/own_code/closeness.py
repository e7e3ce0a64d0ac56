"""A scorer of one's own."""


def closeness(submission):
    """1 for the target, and a half for a number next to it."""
    return max(0, 1 - abs(int(submission.answer) - submission.target) / 2)
