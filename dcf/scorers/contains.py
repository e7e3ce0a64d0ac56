"""contains: the reply holds the target as whole words, or as a whole number."""

import re

from dcf.scorers.base import Scorer
from dcf.scorers.reading.numerals import all_values, sole_value
from dcf.scorers.reading.spelling import as_whole_words, normal, plain


class ContainsScorer(Scorer):
    def matches(self, answer: str, target: str) -> bool:
        wanted = plain(target)
        if value := sole_value(wanted):
            return value in all_values(answer)
        unmarked = " ".join(re.sub(r"\*\*|`", "", normal(answer)).split()).casefold()
        return bool(wanted and re.search(as_whole_words(wanted), unmarked))
