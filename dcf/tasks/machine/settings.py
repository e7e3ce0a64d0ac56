"""The machine's part of a protocol, and of a run. A default here is part of `format: 1`."""

from collections.abc import Callable
from functools import lru_cache
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from dcf.episode.messages import Json
from dcf.episode.user_code import ToolCard
from dcf.files.digest import derived_seed
from dcf.files.spec import Integer, Spec
from dcf.notices import tell
from dcf.protocol.schema import Materials, Protocol, Setup
from dcf.tasks.machine.deep_generator import (
    configurations_of_depth,
    generate_deep_environment,
    generate_leading_environment,
    is_certified,
)
from dcf.tasks.machine.environment import MAX_MECHANISMS, Environment
from dcf.tasks.machine.generator import generate_environment
from dcf.tasks.machine.wide_generator import generate_wide_environment, leads_any_search

MAX_FRESH_BLOCKS = 1000
_DEEP_SIZES = {"mechanisms": 10, "operations": 4, "length": 9, "experiments": 1}
_LONG_WAIT = 10
"""Drawing this many deep environments takes long enough that the user is told."""


class Generator(Spec):
    """The settings of `dcf generate`."""

    mechanisms: Annotated[Integer, Field(ge=3, le=MAX_MECHANISMS)] = 4
    operations: Annotated[Integer, Field(ge=2, le=8)] = 3
    length: Annotated[Integer, Field(ge=2, le=16)] = 6
    """Operations in an experiment."""
    experiments: Annotated[Integer, Field(ge=1, le=8)] = 3
    """Experiments in an episode."""
    seed: Integer | None = None
    """The protocol's seed, if left out."""
    each_block: bool = False
    """Draw a fresh environment for each block, shared by its conditions."""
    depth: Annotated[Integer, Field(ge=3, le=9)] | None = None
    """Operations in the optimal experiment. The sizes above then default to 10, 4, 9 and 1."""
    lead: Annotated[Integer, Field(ge=1, le=40)] | None = None
    """Points by which that experiment beats all shorter play. Payoffs are drawn, not adjusted."""
    search_lead: Annotated[Integer, Field(ge=1, le=40)] | None = None
    """Points by which optimal play beats short experiments and a random search. The sizes above
    then default to 24, 4, 9 and 1."""

    @model_validator(mode="before")
    @classmethod
    def _blank_means_default(cls, data: Any) -> Any:
        """Leave a blank unset, since its default depends on `depth`."""
        if not isinstance(data, dict):
            return {} if data is None else data
        return {k: v for k, v in data.items() if v is not None or k not in cls.model_fields}

    def generated(self, seed: int) -> Environment:
        return _generated(self, seed).model_copy(deep=True)

    def gives(self, environment: Environment, seed: int) -> bool:
        """Whether the seed gives this environment."""
        if self.depth and self.lead:
            # Certifying it by the solver is quicker than drawing it again.
            return is_certified(environment, seed, self.depth, self.lead)
        if self.search_lead:
            return leads_any_search(environment, seed, self.search_lead)
        return environment == self.generated(seed)

    def sized(self) -> "Generator":
        """The settings, with the defaults that `depth` brings for sizes that were not given."""
        if not (self.depth or self.search_lead):
            return self
        sizes = _DEEP_SIZES | ({"mechanisms": MAX_MECHANISMS} if self.search_lead else {})
        return Generator.model_validate(sizes | self.model_dump(exclude_unset=True))


@lru_cache(maxsize=MAX_FRESH_BLOCKS)
def _generated(generator: Generator, seed: int) -> Environment:
    # The runs of a sweep or a leaderboard share their environments, so each is drawn once.
    sizes, depth = (generator.mechanisms, generator.operations, generator.length), generator.depth
    if generator.search_lead:
        return generate_wide_environment(seed, generator.search_lead, *sizes)
    if depth and generator.lead:
        return generate_leading_environment(seed, depth, generator.lead, *sizes)
    if depth:
        return generate_deep_environment(seed, configurations_of_depth(depth), *sizes)
    return generate_environment(seed, *sizes, generator.experiments)


class EnvironmentSource(Spec):
    file: str | None = None
    """A path, a bundled name, or `hard-benchmark` for the machines of that protocol."""
    generate: Generator | None = None


class MachineSetup(Setup):
    environment: Environment | None = None
    generator: Generator | None = None
    """The settings by which each block draws its own machine, in place of `environment`."""

    def unseeded(self) -> Self:
        return self._with_seed(None)

    def drawn_by(self, seed: int) -> Self:
        return self._with_seed(seed) if self.generator and self.generator.seed is None else self

    def replacing(self, other: Self) -> tuple[str, str] | None:
        is_alike = (self.generator and other.generator) or self._title == other._title
        return None if is_alike else (other._title, self._title)

    @property
    def _title(self) -> str:
        if self.environment:
            return self.environment.name
        assert self.generator
        stated = self.generator.model_dump(exclude={"each_block"}, exclude_none=True)
        sizes = ", ".join(f"{name} {value}" for name, value in stated.items())
        return f"drawn afresh for each block, with {sizes}"

    def seed_of_block(self, block: int, seed: int) -> int:
        assert self.generator
        seed = seed if self.generator.seed is None else self.generator.seed
        return derived_seed(seed, "environment", block)

    def _with_seed(self, seed: int | None) -> Self:
        generator = self.generator and self.generator.model_copy(update={"seed": seed})
        return self.model_copy(update={"generator": generator})


class MachineMaterials(Materials):
    environments: tuple[Environment, ...] = ()
    """The environment of each block, where the protocol draws them afresh."""
    cards: dict[str, ToolCard] = {}

    def hashed(self) -> Json:
        return {
            "tools": {name: [card.description, card.needs] for name, card in self.cards.items()},
            "environments": [
                environment.model_dump(mode="json", exclude_defaults=True)
                for environment in self.environments
            ],
        }

    def damage(self, protocol: Protocol, thorough: bool) -> str | None:
        if not thorough:
            return None
        setup = setup_of(protocol)
        for block, environment in enumerate(self.environments, 1):
            assert setup.generator
            if not setup.generator.gives(environment, setup.seed_of_block(block, protocol.seed)):
                return f"Block {block}: the environment is not the one that the seed gives."
        return None

    def covering(
        self, protocol: Protocol, blocks: int, check: Callable[[], None] = lambda: None
    ) -> Self:
        setup, environments = setup_of(protocol), list(self.environments)
        if not setup.generator:
            return self
        lacking = range(len(environments) + 1, blocks + 1)
        is_slow = setup.generator.depth and len(lacking) >= _LONG_WAIT
        if is_slow or (setup.generator.search_lead and len(lacking) > 1):
            tell(f"Drawing the machines for {blocks:,} blocks, before any call is made.")
        for block in lacking:
            check()
            seed = setup.seed_of_block(block, protocol.seed)
            environments.append(setup.generator.generated(seed))
        return self.model_copy(update={"environments": tuple(environments)})

    def continuing(self, stored: Self) -> Self:
        if stored.cards != self.cards:
            raise ValueError("a tool's description")
        more = self.environments[len(stored.environments) :]
        return self.model_copy(update={"environments": (*stored.environments, *more)})


def setup_of(protocol: Protocol) -> MachineSetup:
    assert isinstance(protocol.setup, MachineSetup)
    return protocol.setup
