"""The scripted models that answered the stored runs. Each reply follows from its request."""

import random
import re

from loopback import Say, player


def item_player(seen):
    text = str(seen.body["messages"])
    if "to grade" in text:
        return Say('{"score": 0, "why": "no score: 1"}' if "not " in text else "Score: 1")
    following = int(re.search(r"follows (\d+)", text)[1]) + 1
    is_review = "Review your answer" in text
    return Say(f"The answer is 15, not {following}." if is_review else f"It is {following}.")


def feature_player(seen):
    """It searches before it answers, and does better with the result or after a review."""
    text, last = str(seen.turns), seen.turns[-1]["content"]
    if "tools" in seen.body and len(seen.turns) == 1:
        return Say(calls=[("search", {})])
    following = int(re.search(r"follows (\d+)", text)[1]) + 1
    is_helped = last == "Found." or "Check your work" in text
    is_right = random.Random(f"{seen.seed} {text}").random() < (0.95 if is_helped else 0.2)
    return Say(f"It is {following if is_right else 0}.")


def stumbling_player(seen):
    """A third of its replies are unreadable, so some reviews and some drafts fail."""
    stumbles = random.Random(f"stumble {seen.seed}").random() < 0.35
    return Say("Let me think.") if stumbles else player(seen)
