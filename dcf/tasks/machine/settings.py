"""The machine's part of a protocol, and of a run. A default here is part of format 1."""

from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from dcf.episode.aids import ToolCard
from dcf.episode.messages import Json
from dcf.files.digest import derived_seed
from dcf.files.spec import Integer, Spec
from dcf.protocol.kinds import Materials, Setup
from dcf.protocol.schema import Protocol
from dcf.tasks.machine.deep_generator import configurations_of_depth, generate_deep_environment
from dcf.tasks.machine.environment import Environment
from dcf.tasks.machine.generator import generate_environment


class Generator(Spec):
    """The settings of `dcf generate`."""

    mechanisms: Annotated[Integer, Field(ge=3, le=10)] = 4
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

    @model_validator(mode="before")
    @classmethod
    def _blank_means_default(cls, data: Any) -> Any:
        """A blank is left unset, since its default depends on `depth`."""
        if not isinstance(data, dict):
            return {} if data is None else data
        return {k: v for k, v in data.items() if v is not None or k not in cls.model_fields}

    def generated(self, seed: int) -> Environment:
        sizes = (self.mechanisms, self.operations, self.length)
        if self.depth:
            return generate_deep_environment(seed, configurations_of_depth(self.depth), *sizes)
        return generate_environment(seed, *sizes, self.experiments)

    def sized(self) -> "Generator":
        """With the defaults that `depth` brings, for the sizes that were not given."""
        deep = {"mechanisms": 10, "operations": 4, "length": 9, "experiments": 1}
        unset = {name: size for name, size in deep.items() if name not in self.model_fields_set}
        return self.model_copy(update=unset) if self.depth else self


class EnvironmentSource(Spec):
    file: str | None = None
    """A path, or a bundled name."""
    generate: Generator | None = None


class MachineSetup(Setup):
    environment: Environment | None = None
    generator: Generator | None = None
    """Set in place of `environment` when each block draws its own."""

    def unseeded(self) -> Self:
        return self._with_seed(None)

    def drawn_by(self, seed: int) -> Self:
        return self._with_seed(seed) if self.generator and self.generator.seed is None else self

    def environment_of_block(self, block: int, seed: int) -> Environment:
        if self.environment:
            return self.environment
        assert self.generator
        seed = seed if self.generator.seed is None else self.generator.seed
        return self.generator.generated(derived_seed(seed, "environment", block))

    def _with_seed(self, seed: int | None) -> Self:
        generator = self.generator and self.generator.model_copy(update={"seed": seed})
        return self.model_copy(update={"generator": generator})


class MachineMaterials(Materials):
    environments: tuple[Environment, ...] = ()
    """One for each block, where the protocol draws them afresh."""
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
        for block, environment in enumerate(self.environments if thorough else (), 1):
            if environment != setup_of(protocol).environment_of_block(block, protocol.seed):
                return f"Block {block}: the environment is not the one that the seed gives."
        return None

    def continuing(self, stored: Self) -> Self:
        if stored.cards != self.cards:
            raise ValueError("a tool's description")
        more = self.environments[len(stored.environments) :]
        return self.model_copy(update={"environments": (*stored.environments, *more)})


def setup_of(protocol: Protocol) -> MachineSetup:
    assert isinstance(protocol.setup, MachineSetup)
    return protocol.setup
