"""Reading, checking and writing environment files."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import yaml

from dcf.errors import InputError, suggestion
from dcf.files.bundled import bundled, locate
from dcf.files.document import Location, read_document
from dcf.files.spec import Problem, repeated_names, unknown_names, validated
from dcf.tasks.machine.environment import Environment, Machine, Rule

HARD_BENCHMARK = "hard-benchmark"


def load_environment(reference: str, folder: Path = Path()) -> Environment:
    """The environment at a path, or of a bundled name."""
    if reference == HARD_BENCHMARK:
        raise InputError(
            f"{HARD_BENCHMARK} draws a fresh machine for each block. Write one of that kind with "
            "`dcf generate --depth 9 --lead 7 --out hard.yaml`, and name that file."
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
