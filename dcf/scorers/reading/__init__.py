"""Finding the answer that a reply states, in time that is linear in its length.

Replay reads replies again, so a change in what is read needs a new number in READING_RULES.
"""
