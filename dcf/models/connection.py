"""Opening a model by its name, with the address, key and price that the flags give it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from dcf.episode.messages import Reply, Request
from dcf.episode.settings import SIMULATED_PREFIX
from dcf.errors import InputError, suggestion
from dcf.files.text import parse_number
from dcf.models.base import Model, Price
from dcf.models.python_agent import PythonAgent
from dcf.models.simulated import SimulatedModel
from dcf.notices import warn
from dcf.protocol.code import PYTHON_PREFIX, SourceFile


@dataclass(frozen=True)
class Connection:
    """How to reach models. None of it is in a protocol, which could otherwise redirect a key."""

    api_base: Sequence[str] = field(default=(), repr=False)
    api_key_env: Sequence[str] = ()
    price: Sequence[str] = ()
    timeout: float = 600
    allow_code: bool = False
    dry_run: bool = False

    @property
    def named_models(self) -> list[str]:
        """The models that the flags name, as in MODEL=VALUE."""
        names = map(_named_model, (*self.api_base, *self.api_key_env, *self.price))
        return [name for name in names if name is not None]


def _named_model(value: str) -> str | None:
    name, equals, _ = value.partition("=")
    return name if equals and "://" not in name else None


def is_provider_model(name: str) -> bool:
    return not name.startswith((SIMULATED_PREFIX, PYTHON_PREFIX))


def open_model(
    name: str,
    peers: Iterable[str],
    connection: Connection,
    simulated: Callable[[str], Callable[[Request, int], Reply]],
    source: SourceFile | None = None,
    stand_in: str | None = None,
) -> Model:
    """The named model. `peers` are all the models that the command uses, the main one first."""
    peers = list(dict.fromkeys(peers))
    real = [peer for peer in peers if is_provider_model(peer)]
    simulations = [peer for peer in peers if peer.startswith(SIMULATED_PREFIX)]
    addresses = _assigned("--api-base", connection.api_base, real, by_provider=True)
    key_variables = _assigned("--api-key-env", connection.api_key_env, real, by_provider=True)
    price = _assigned("--price", connection.price, real + simulations, by_provider=False).get(name)
    if stand_in or name.startswith(SIMULATED_PREFIX):
        return SimulatedModel(stand_in or name, simulated(stand_in or name), parse_price(price))
    if name.startswith(PYTHON_PREFIX):
        source = source or SourceFile(name.removeprefix(PYTHON_PREFIX), Path())
        return PythonAgent(source.load(connection.allow_code), source.code, connection.timeout)
    # These load aiohttp, which a simulated run does not need.
    from dcf.models.provider.access import find_access
    from dcf.models.provider.model import ProviderModel

    access = find_access(
        name, addresses.get(name), key_variables.get(name), needs_key=not connection.dry_run
    )
    return ProviderModel(name, access, parse_price(price), connection.timeout)


def _assigned(
    flag: str, values: Iterable[str], models: list[str], by_provider: bool
) -> Mapping[str, str]:
    """Each model's value of a flag. A bare value is for the first model, or for its provider."""
    bare: dict[str, str] = {}
    named = {}
    for value in values:
        if not models:
            raise InputError(f"{flag} needs a real model. Name one with --model.")
        if (target := _named_model(value)) is not None:
            if target not in models:
                raise InputError(f"{flag} names no model of this run. {suggestion(target, models)}")
            named[target] = value.partition("=")[2]
        elif bare:
            raise InputError(f"{flag} is given twice. Say which model each is for: MODEL=VALUE.")
        else:
            provider = models[0].partition("/")[0] + "/"
            kin = [model for model in models if by_provider and model.startswith(provider)]
            bare = dict.fromkeys([models[0], *kin], value)
    return bare | named


def priced_for_study(
    connection: Connection, actors: Sequence[str], peers: Sequence[str]
) -> Connection:
    """The connection with a bare price settled for `actors`, the models that a study compares."""
    if all(peer.startswith(SIMULATED_PREFIX) for peer in peers):
        return replace(connection, price=priced_alike(connection.price, actors))
    if any("=" not in price for price in connection.price) and len(set(actors)) > 1:
        first = next(filter(is_provider_model, peers), None)
        priced = {first, *(price.partition("=")[0] for price in connection.price)}
        if first and (others := ", ".join(sorted(set(actors) - priced))):
            warn(f"a bare --price is for {first} alone. For {others}, add --price MODEL=IN,OUT.")
    return connection


def priced_alike(given: Sequence[str], models: Sequence[str]) -> list[str]:
    """The prices with a bare one given to every model, so that no cost depends on their order."""
    bare = [price for price in given if "=" not in price]
    if not bare or len(set(models)) == 1:
        return list(given)
    if len(bare) > 1 or not all(model.startswith(SIMULATED_PREFIX) for model in models):
        raise InputError(f"--price {bare[0]}: say which model it is for, as in MODEL={bare[0]}.")
    return [f"{model}={bare[0]}" for model in models] + [p for p in given if p not in bare]


def parse_price(text: str | None) -> Price | None:
    if text is None:
        return None
    try:
        rates = [parse_number(part.strip(" $")) for part in text.split(",")]
    except ValueError:
        rates = []
    if not 2 <= len(rates) <= 4 or min(rates) < 0:
        raise InputError(
            "--price takes two numbers, US dollars for a million input and output tokens, "
            "as in --price 0.2,1.25. A third is for cached input, and a fourth for cache writes."
        )
    names = ("input", "output", "cached", "cache_write")
    return Price.model_validate(dict(zip(names, rates, strict=False)))
