"""The environment file: the machine that it describes, and reading and writing it."""

import math
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Self

import yaml
from pydantic import AfterValidator, BeforeValidator, Field

from dcf.errors import InputError, suggestion
from dcf.files.document import Location, bundled, locate, read_document
from dcf.files.spec import (
    MAX_MAGNITUDE,
    Format,
    Integer,
    Name,
    Number,
    OneOrMany,
    Problem,
    Spec,
    Version,
    repeated_names,
    unknown_names,
    validated,
)

MAX_MECHANISMS = 24
HARD_BENCHMARK = "hard-benchmark"

State = tuple[int, ...]
Level = Annotated[Integer, Field(ge=-MAX_MAGNITUDE, le=MAX_MAGNITUDE)]


class Variable(Spec):
    start: Level
    min: Level
    max: Level


class Rule(Spec):
    when: dict[str, Annotated[tuple[Level, ...], Field(min_length=1), OneOrMany]] = {}
    """The rule applies when each variable named here has one of the listed values."""
    set: dict[str, Level] = {}
    """Values to assign, before `add`."""
    add: dict[str, Level] = {}
    """Amounts to add. Every variable is then clamped to its range."""


class Limits(Spec):
    operations_per_experiment: Annotated[Integer, Field(ge=1, le=64)]
    experiments_per_episode: Annotated[Integer, Field(ge=1, le=16)]


class Cost(Spec):
    setup: Annotated[Number, Field(ge=0)]
    per_operation: Annotated[Number, Field(ge=0)]

    def of(self, operations: int) -> float:
        return self.setup + self.per_operation * operations


def _sums_to_one(prior: dict[str, float]) -> dict[str, float]:
    total = math.fsum(prior.values())
    if abs(total - 1) > 1e-9:
        raise ValueError(
            f"the priors sum to {total:.10g}, not 1. Change them so that they do; "
            "fractions such as 1/3 are allowed."
        )
    return prior


class Configuration(Spec):
    prior: Annotated[dict[str, Annotated[Number, Field(gt=0)]], AfterValidator(_sums_to_one)]
    """Each mechanism's probability of being the active one."""
    cost: Cost
    """An experiment costs `setup`, plus `per_operation` for each operation."""
    payoffs: Annotated[dict[Name, dict[str, Number]], Field(min_length=1, max_length=100)]
    """Each action's payoff under each mechanism."""

    @property
    def lowest_payoff(self) -> float:
        return min(min(row.values()) for row in self.payoffs.values())

    def posterior(self, possible: Iterable[str]) -> dict[str, float]:
        mass = {mechanism: self.prior[mechanism] for mechanism in possible}
        total = sum(mass.values())
        return {mechanism: share / total for mechanism, share in mass.items()}

    def expected_payoffs(self, possible: Iterable[str]) -> dict[str, float]:
        posterior = self.posterior(possible)
        return {
            action: sum(share * row[mechanism] for mechanism, share in posterior.items())
            for action, row in self.payoffs.items()
        }


Mechanism = Annotated[
    dict[str, Annotated[tuple[Rule, ...], Field(max_length=32), OneOrMany]],
    BeforeValidator(lambda rules: {} if rules is None else rules),
]


class Machine(Spec):
    """The public rules. They say what each mechanism would do, not which is active."""

    state: Annotated[dict[Name, Variable], Field(min_length=1, max_length=16)]
    """The machine's whole-number variables."""
    reading: str
    """The variable shown after an experiment's last operation."""
    operations: Annotated[tuple[Name, ...], Field(min_length=1, max_length=32)]
    limits: Limits
    mechanisms: Annotated[dict[Name, Mechanism], Field(min_length=1, max_length=MAX_MECHANISMS)]
    """Each mechanism's rules by operation. The first rule whose `when` holds is applied."""
    rules_note: Annotated[str, Field(max_length=10_000), AfterValidator(str.strip)] = ""
    """Plain text that the model reads after the rules."""

    @property
    def start(self) -> State:
        return tuple(variable.start for variable in self.state.values())

    def after(self, mechanism: str, state: State, operation: str) -> State:
        rules = self.mechanisms[mechanism].get(operation)
        if not rules:
            return state
        values = dict(zip(self.state, state, strict=True))
        for rule in rules:
            if all(values[name] in allowed for name, allowed in rule.when.items()):
                values |= rule.set
                return tuple(
                    max(variable.min, min(variable.max, values[name] + rule.add.get(name, 0)))
                    for name, variable in self.state.items()
                )
        return state

    def read(self, state: State) -> int:
        return state[list(self.state).index(self.reading)]

    def run(self, mechanism: str, operations: Iterable[str]) -> int:
        """The reading that `operations` would give if `mechanism` were the active one."""
        state = self.start
        for operation in operations:
            state = self.after(mechanism, state, operation)
        return self.read(state)

    def canonical(self) -> Self:
        """A copy with a standard order wherever order has no meaning."""
        variables = sorted(self.state, key=lambda name: (name != self.reading, name))
        data: dict[str, Any] = self.model_dump(mode="json")
        data["state"] = _ordered(data["state"], variables)
        for name, mechanism in data["mechanisms"].items():
            data["mechanisms"][name] = {
                operation: [_canonical_rule(rule, variables) for rule in rules]
                for operation, rules in _ordered(mechanism, self.operations).items()
                if rules
            }
        return self.model_validate(data)


class Environment(Machine):
    """A machine and the configurations in which it is played."""

    format: Format
    name: Name
    version: Version = "1"
    configurations: Annotated[dict[Name, Configuration], Field(min_length=1, max_length=200)]
    """Priors, costs and payoffs. A configuration's name is never shown to the model."""

    def machine(self) -> Machine:
        """The rules alone. A configuration's name could give away how to play it."""
        return Machine.model_construct(**{key: getattr(self, key) for key in Machine.model_fields})

    def units(self) -> Iterator[tuple[str, str]]:
        for configuration in self.configurations:
            for world in self.mechanisms:
                yield configuration, world

    def weight(self, configuration: str, world: str) -> float:
        """A unit's share of its block's score."""
        return self.configurations[configuration].prior[world] / len(self.configurations)

    def canonical(self) -> Self:
        data = super().canonical().model_dump(mode="json")
        for configuration in data["configurations"].values():
            configuration["prior"] = _ordered(configuration["prior"], self.mechanisms)
            for action, row in configuration["payoffs"].items():
                configuration["payoffs"][action] = _ordered(row, self.mechanisms)
        return self.model_validate(data)


def _canonical_rule(rule: dict[str, Any], variables: list[str]) -> dict[str, Any]:
    rule["when"] = {name: sorted(set(values)) for name, values in rule["when"].items()}
    return {part: _ordered(values, variables) for part, values in rule.items()}


def _ordered(mapping: Mapping[str, Any], order: Iterable[str]) -> dict[str, Any]:
    return {key: mapping[key] for key in order if key in mapping}


def load_environment(reference: str, folder: Path = Path()) -> Environment:
    """The environment at a path, or of a bundled name."""
    if reference == HARD_BENCHMARK:
        raise InputError(
            f"{HARD_BENCHMARK} draws a fresh machine for each block. Write one of that kind with "
            "`dcf generate --search-lead 12 --out hard.yaml`, and name that file."
        )
    document = read_document(locate(reference, "environment", folder))
    return validated(Environment, document, _problems).canonical()


def is_environment(reference: str) -> bool:
    """Whether a bundled name or a path means an environment, and not a protocol."""
    if reference in bundled("environment"):
        return True
    keys = read_document(locate(reference, "protocol")).data.keys()
    return len(keys & {*Machine.model_fields, "configurations"}) > 1


def _problems(environment: Environment) -> Iterator[Problem]:
    if environment.reading not in environment.state:
        hint = suggestion(environment.reading, environment.state)
        yield Problem(("reading",), f"no variable is named '{environment.reading}'. {hint}")
    for name, variable in environment.state.items():
        if not variable.min <= variable.start <= variable.max:
            yield Problem(("state", name), "start must lie between min and max.")
    yield from repeated_names(("operations",), environment.operations)
    yield from repeated_names(("mechanisms",), environment.mechanisms)
    for name, mechanism in environment.mechanisms.items():
        yield from unknown_names(
            ("mechanisms", name), "operation", mechanism, environment.operations
        )
        for operation, rules in mechanism.items():
            for index, rule in enumerate(rules):
                yield from _rule_problems(("mechanisms", name, operation, index), rule, environment)
    for name, configuration in environment.configurations.items():
        location = ("configurations", name)
        yield from _one_each((*location, "prior"), configuration.prior, environment)
        yield from repeated_names((*location, "payoffs"), configuration.payoffs)
        for action, row in configuration.payoffs.items():
            yield from _one_each((*location, "payoffs", action), row, environment)


def _rule_problems(location: Location, rule: Rule, environment: Environment) -> Iterator[Problem]:
    for part in Rule.model_fields:
        yield from unknown_names(
            (*location, part), "variable", getattr(rule, part), environment.state
        )
    for name, values in rule.when.items():
        variable = environment.state.get(name)
        if variable and not all(variable.min <= value <= variable.max for value in values):
            yield Problem(
                (*location, "when", name),
                f"{name} is always from {variable.min} to {variable.max}. List such values.",
            )


def _one_each(
    location: Location, names: Iterable[str], environment: Environment
) -> Iterator[Problem]:
    yield from unknown_names(location, "mechanism", names, environment.mechanisms)
    if missing := [name for name in environment.mechanisms if name not in names]:
        yield Problem(location, f"every mechanism needs a number. Add {', '.join(missing)}.")


class _Dumper(yaml.SafeDumper):
    def represent_float(self, data: float) -> yaml.ScalarNode:
        return self.represent_int(int(data)) if data.is_integer() else super().represent_float(data)


_Dumper.add_representer(float, _Dumper.represent_float)


def environment_text(environment: Environment) -> str:
    data = environment.model_dump(mode="json", exclude_defaults=True)
    header = {key: data.pop(key) for key in ("format", "name")}
    return yaml.dump(
        header | data, Dumper=_Dumper, sort_keys=False, default_flow_style=None, width=100
    )
