"""With `share`, a call is placed by its request, so that conditions which ask alike get one reply.

The nth time that an episode makes a request, it takes that request's nth place. Which place comes
next never depends on a reply at it, so each episode still sees independent samples.
"""

from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

from dcf.episode.messages import Cue
from dcf.episode.place import Place, Samples
from dcf.episode.simulated import SIMULATED_PREFIX
from dcf.files.digest import derived_seed

Position = tuple[int, ...]


@dataclass(frozen=True)
class Sharing:
    """How one sequence of an episode's calls counts its requests.

    Sequences that run side by side start in the program's order, but go on as their replies arrive.
    So only their first calls are counted together, and each counts its later ones by itself.
    """

    unit: str
    seed: int
    is_trial: bool
    """The actor is simulated, so it may stand in for a stage's real model."""
    taken: set[Place] = field(default_factory=set)
    """The places that the whole episode has used."""
    counted_in: Position = ()
    """The branch among whose requests the next one is counted."""
    then_in: Position = ()
    """The branch that counts those after it."""

    def samples(self, model: str, request: Any, cue: Cue | None) -> Samples:
        planted = {}
        if cue and (self.is_trial or model.startswith(SIMULATED_PREFIX)):
            # What is planted in a simulated model changes its reply as a setting would.
            planted = cue.planted.model_dump(exclude_defaults=True)
        return Samples.shared(self.unit, [model, request, planted, self.counted_in])

    def take(self, samples: Samples) -> Place:
        place = next(each for each in map(samples.at, count(1)) if each not in self.taken)
        self.taken.add(place)
        return place

    def seed_of(self, place: Place) -> int:
        return derived_seed(self.seed, "call", place)

    def for_branch(self, position: Position) -> "Sharing":
        return replace(self, then_in=position)

    def after_a_wait(self) -> "Sharing":
        return replace(self, counted_in=self.then_in)

    def apart(self) -> "Sharing":
        """A copy for an agent or a user's code, whose calls the episode takes in afterwards."""
        return replace(self.after_a_wait(), taken=set(self.taken))
