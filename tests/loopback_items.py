"""The model that answered the stored runs on items."""

import re

from loopback import Say


def item_player(seen):
    text = str(seen.body["messages"])
    if "to grade" in text:
        return Say('{"score": 0, "why": "no score: 1"}' if "not " in text else "Score: 1")
    following = int(re.search(r"follows (\d+)", text)[1]) + 1
    is_review = "Review your answer" in text
    return Say(f"The answer is 15, not {following}." if is_review else f"It is {following}.")
