"""A user's Python callable as the model, and the hash that identifies it."""

import ast
import asyncio
import copy
import dis
import inspect
import marshal
import textwrap
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import is_dataclass, replace
from numbers import Real
from typing import Any
from weakref import WeakKeyDictionary

from dcf.episode.messages import Json, Relayed, Reply, Request, text_of
from dcf.episode.settings import Sampling
from dcf.episode.user_code import MEND, CodeFailed, call_user_code
from dcf.errors import InputError
from dcf.files.digest import digest
from dcf.models.base import Completion, Fault, Route, Unbounded, embedded
from dcf.protocol.code import Code
from dcf.secrets import remember_environment, scrubbed

# The hash is stored with a run, so what goes into it, and in which order, cannot change.
_MUTATORS = {
    "append", "appendleft", "add", "clear", "extend", "insert", "pop", "popleft", "remove",
    "discard", "setdefault", "update",
}  # fmt: skip
_DEPTH = 4
_first_seen: WeakKeyDictionary[Any, dict[str, Any]] = WeakKeyDictionary()
Agent = Callable[[list[dict[str, Any]]], Any]


def code_of(agent: Any) -> Code:
    """The callable's name, and a hash of its source and of the settings that it holds."""
    remember_environment()
    function, routine = _unwrapped(agent)
    bound = [*getattr(agent, "args", ()), *getattr(agent, "keywords", {}).values()]
    texts = [value for value in bound if isinstance(value, str | int | float)]
    texts += [scrubbed(v) for _, v in _variables(function, routine) if isinstance(v, str)]
    settings = _settings(agent, _DEPTH)
    if function is agent:
        # A list or dict that changes around one and the same callable is state, and no setting.
        mutable = {name: v for name, v in settings.items() if isinstance(v, list | dict)}
        with suppress(TypeError):  # Not every callable can be a weak key.
            settings |= _first_seen.setdefault(function, mutable)
    sha256 = digest({"text": [_source(routine), texts], "held": settings})
    return Code(reference=routine.__qualname__, sha256=sha256)


def _unwrapped(agent: Any) -> tuple[Any, Any]:
    """The callable inside any partial or decorator, and the function that a call of it runs."""
    function = inspect.unwrap(getattr(agent, "func", agent))
    return function, function if inspect.isroutine(function) else type(function).__call__


def _source(routine: Any) -> str:
    try:
        return inspect.getsource(routine)
    except (OSError, TypeError):
        code = getattr(routine, "__code__", None)
        return marshal.dumps(code, 0).hex() if code else str(routine.__qualname__)


def _variables(function: Any, routine: Any) -> list[tuple[str, Any]]:
    """The attributes of the callable or of its instance, and the variables of its closure."""
    owner = getattr(function, "__self__", function)
    variables = list(getattr(owner, "__dict__", {}).items())
    with suppress(TypeError, ValueError):
        variables += inspect.getclosurevars(routine).nonlocals.items()
    return variables


def _settings(agent: Any, depth: int) -> dict[str, Any]:
    """The variables, defaults and bound arguments that the callable does not change as it runs."""
    function, routine = _unwrapped(agent)
    held = dict(_variables(function, routine))
    arguments, keywords = getattr(agent, "args", ()), getattr(agent, "keywords", {})
    with suppress(TypeError, ValueError):
        signature = inspect.signature(function)
        held |= {n: p.default for n, p in signature.parameters.items() if p.default is not p.empty}
        held |= signature.bind_partial(*arguments, **keywords).arguments
    state = _changed_by(routine)
    if not inspect.isroutine(owner := getattr(function, "__self__", function)):
        state |= _changed_by(type(owner))
    return {name: _plain(held[name], depth) for name in sorted(held.keys() - state)}


def _changed_by(code: Any) -> set[str]:
    """The variables and attributes that a function or class assigns or adds to, once set up."""
    try:
        pending: list[Any] = [ast.parse(textwrap.dedent(inspect.getsource(code)))]
    except (OSError, TypeError, SyntaxError):
        compiled = getattr(code, "__code__", None)
        return _changed_by_bytecode(compiled) if compiled else set()
    changed = set()
    while pending:
        node = pending.pop()
        if isinstance(node, ast.ClassDef):
            # A plain statement in a class declares a field, and changes nothing.
            pending += [child for child in ast.iter_child_nodes(node) if hasattr(child, "body")]
        elif getattr(node, "name", "") not in ("__init__", "__post_init__"):
            pending += ast.iter_child_nodes(node)
        is_stored = isinstance(getattr(node, "ctx", None), ast.Store | ast.Del)
        if is_stored or (isinstance(node, ast.Attribute) and node.attr in _MUTATORS):
            while isinstance(node, ast.Subscript | ast.Attribute):
                changed.add(getattr(node, "attr", ""))
                node = node.value
            changed.add(getattr(node, "id", ""))
    return changed


def _changed_by_bytecode(compiled: Any) -> set[str]:
    """The names that code with no source changes, as far as its instructions tell."""
    names = {i.argval for i in dis.get_instructions(compiled) if i.opname.startswith("STORE_")}
    if _MUTATORS.intersection(compiled.co_names):
        names.update(compiled.co_freevars)
    return names


def _plain(value: Any, depth: int) -> Any:
    """A value as JSON: data as it is, a function by its source, and any other object as None."""
    if isinstance(value, str):
        return scrubbed(value)
    if value is None or isinstance(value, int | float):
        return repr(value)
    if not depth:
        return None
    if isinstance(value, dict):
        return {scrubbed(str(key)): _plain(item, depth - 1) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        items = [_plain(item, depth - 1) for item in value]
        if isinstance(value, set | frozenset):
            items.sort(key=str)
        return tuple(items) if isinstance(value, tuple | frozenset) else items
    if inspect.isfunction(value):
        return _source(value), _settings(value, depth - 1)
    if is_dataclass(value) and not isinstance(value, type):
        return _plain(getattr(value, "__dict__", None), depth)
    return None


class PythonAgent:
    def __init__(self, agent: Agent, code: Code, timeout: float) -> None:
        if not callable(agent) or isinstance(agent, type):
            raise InputError(
                f"{code.reference} must be a function, or an instance that is callable."
            )
        self._agent = agent
        self._code = code
        self._timeout = timeout

    async def prepare(self, samples: Sequence[Request]) -> Route:
        if any(sample.functions for sample in samples):
            raise InputError("A Python agent answers in text. Pass --set replies=json.")
        unsupported = {
            f"sampling.{name} is not passed to a Python agent"
            for sample in samples
            for name, value in sample.sampling
            if value != Sampling.model_fields[name].default and not sample.relayed
        }
        if any(sample.limited for sample in samples):
            unsupported.add("reply_limits are not enforced on a Python agent")
        notes = ("a Python agent gets the messages alone: no schema, seed or length limit",)
        return Route(code=self._code, notes=notes, unsupported=tuple(sorted(unsupported)))

    async def adapted(self, relayed: Relayed) -> Relayed:
        relayed = relayed.translated()
        if relayed.body.get("tools"):
            return replace(relayed, left_out=(*relayed.left_out, "tools"))
        return relayed

    def most_usd(self, request: Request) -> Unbounded:
        return Unbounded("an agent in Python has no price")

    async def complete(self, request: Request, seed: int) -> Completion:
        relayed, name = request.relayed, self._code.reference
        messages = copy.deepcopy((relayed.chat.body if relayed else request.as_json())["messages"])

        async def ask(messages: list[Json]) -> Any:
            return await call_user_code(name, asyncio.timeout(self._timeout), self._agent, messages)

        try:
            if relayed and relayed.purpose == "embedding":
                return Completion(embedded([_vector(await ask([each])) for each in messages]))
            if relayed and relayed.purpose == "count":
                return Completion(Reply())
            return Completion(Reply(text=text_of(await ask(messages))))
        except CodeFailed as error:
            raise Fault(str(error), maybe_billed=True, cure=MEND) from None
        except TypeError as error:
            raise Fault(f"{name} failed: {error}", maybe_billed=True, cure=MEND) from None

    async def close(self) -> None:
        """Do nothing, since the agent's connections are the user's."""


def _vector(result: Any) -> list[float]:
    if isinstance(result, str) or not all(isinstance(number, Real) for number in result):
        raise TypeError("for an embedding, it must return a list of numbers")
    return list(map(float, result))
