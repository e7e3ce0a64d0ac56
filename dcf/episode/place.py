"""Where a call belongs in a study. Only this module knows how a place is written.

UNIT/CONDITION/3                      the third call of an episode
UNIT/fork:1/1                         a call that the conditions of a fork share
UNIT/CONDITION/3:sample.1             a call made within call 3, or side by side with others
UNIT/CONDITION/3:agent.DIGEST-2       the second time that an agent makes one request
UNIT/shared:DIGEST-2                  the same under `share`, for any call to a model
score:ITEM/KEY                        a call that scores an answer
"""

import re
from functools import lru_cache
from typing import Any

from pydantic_core import CoreSchema, core_schema

from dcf.files.digest import digest

_SHARED = "/shared:"
_PROBE = ":probe"


class Place(str):
    """The key of a call. It follows from the program or the request, and never from timing."""

    __slots__ = ()

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> CoreSchema:
        return core_schema.no_info_after_validator_function(_read, core_schema.str_schema())

    @classmethod
    def of_scoring(cls, item: str, key: str, scorer_revision: int) -> "Place":
        """A changed scorer has places of its own, so it never meets the old one's results."""
        revision = f"~{scorer_revision}" if scorer_revision else ""
        return cls(f"score:{item}/{key}{revision}")

    @property
    def is_shared(self) -> bool:
        return _SHARED in self

    @property
    def unit(self) -> str:
        """The unit of the call. A scoring call may serve several, and gives none of them."""
        return self.partition(_SHARED)[0] if self.is_shared else self.rsplit("/", 2)[0]

    @property
    def player(self) -> str:
        """The condition or the fork that made a call which is not shared."""
        return self.split("/")[-2]

    @property
    def holders(self) -> list["Place"]:
        """The calls within which this one was made, the outermost first."""
        head, _, path = self.rpartition("/")
        steps = [] if self.is_shared else path.split(":")
        return [Place(f"{head}/{':'.join(steps[:depth])}") for depth in range(1, len(steps))]

    @property
    def probe(self) -> "Place":
        """The place of one more sample of this call's request."""
        return Place(self + _PROBE)

    @property
    def probed(self) -> "Place":
        """The call that a probe samples again. Any other place gives itself."""
        return Place(self.removesuffix(_PROBE))

    @property
    def spare(self) -> "Place":
        """Where a user's code puts a request if this place holds the reply to another."""
        return Place(f"{self}'")

    @property
    def samples(self) -> "Samples":
        """The samples of the same request, for a shared call or an agent's."""
        return Samples(self.rpartition("-")[0])


@lru_cache(maxsize=4096)
def _read(text: str) -> Place:
    """Neighbouring records name the same places, and so share them in memory."""
    return Place(text)


class Series(str):
    """The places of calls that are made one after another."""

    __slots__ = ()

    @classmethod
    def of_episode(cls, unit: str, player: str) -> "Series":
        return cls(f"{unit}/{player}/")

    @classmethod
    def within(cls, holder: Place, name: str) -> "Series":
        return cls(f"{holder}:{re.sub(r'[^A-Za-z0-9_-]', '-', name)[:40]}.")

    def at(self, number: int) -> Place:
        return Place(f"{self}{number}")


class Samples(str):
    """The places of the first, second and later times that one request is made."""

    __slots__ = ()

    @classmethod
    def shared(cls, unit: str, request: Any) -> "Samples":
        return cls(f"{unit}{_SHARED}{digest(request)[:16]}")

    @classmethod
    def of_agent(cls, holder: Place, request: Any) -> "Samples":
        """`holder` is the place of the agent's run."""
        return cls(f"{holder}:agent.{digest(request)[:12]}")

    def at(self, number: int) -> Place:
        return Place(f"{self}-{number}")


def fork_name(number: int) -> str:
    """What a fork is called in a place, where a condition's name would stand."""
    return f"fork:{number}"
