"""With `share`, a call is placed by its request, so that conditions which ask alike get one reply.

The nth time that an episode makes a request, it takes that request's nth place. Which place comes
next never depends on a reply at it, so each episode still sees independent samples.
"""

from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

from dcf.episode.messages import Cue
from dcf.episode.simulated import SIMULATED_PREFIX
from dcf.files.digest import derived_seed, digest

_SHARED = "/shared:"
Position = tuple[int, ...]


def unit_sharing(place: str) -> str | None:
    """The unit whose episodes may share this call, if they may."""
    unit, is_shared, _ = place.partition(_SHARED)
    return unit if is_shared else None


def place_before(place: str) -> str | None:
    """That of the same request's previous sample."""
    stem, _, number = place.rpartition("-")
    return f"{stem}-{int(number) - 1}" if int(number) > 1 else None


@dataclass(frozen=True)
class Sharing:
    """How one lane of an episode counts its requests.

    Lanes that run side by side start in the program's order, but go on as their replies arrive.
    So only their first calls are counted together, and each counts its later ones by itself.
    """

    unit: str
    seed: int
    taken: set[str] = field(default_factory=set)
    """By the whole episode."""
    counted_in: Position = ()
    then_in: Position = ()

    def stem(self, model: str, request: Any, cue: Cue | None) -> str:
        """A place, but for its number."""
        # What is planted in a simulated model changes its reply as a setting would.
        is_planted = cue and model.startswith(SIMULATED_PREFIX)
        planted = cue.planted.model_dump(exclude_defaults=True) if cue and is_planted else {}
        return f"{self.unit}{_SHARED}{digest([model, request, planted, self.counted_in])[:16]}"

    def take(self, stem: str) -> str:
        place = next(each for n in count(1) if (each := f"{stem}-{n}") not in self.taken)
        self.taken.add(place)
        return place

    def seed_of(self, place: str) -> int:
        return derived_seed(self.seed, "call", place)

    def for_branch(self, position: Position) -> "Sharing":
        return replace(self, then_in=position)

    def after_a_wait(self) -> "Sharing":
        return replace(self, counted_in=self.then_in)

    def apart(self) -> "Sharing":
        """For calls that the episode takes in afterwards: an agent's, or those of a user's code."""
        return replace(self.after_a_wait(), taken=set(self.taken))
