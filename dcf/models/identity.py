"""The hash of a callable that was handed over in Python, and not named by its file.

The hash is stored with a run, so what goes into it, and in which order, cannot change.
"""

import ast
import dis
import inspect
import marshal
import textwrap
from contextlib import suppress
from dataclasses import is_dataclass
from typing import Any
from weakref import WeakKeyDictionary

from dcf.files.digest import digest
from dcf.protocol.code import Code
from dcf.secrets import remember_environment, scrubbed

_MUTATORS = {
    "append", "appendleft", "add", "clear", "extend", "insert", "pop", "popleft", "remove",
    "discard", "setdefault", "update",
}  # fmt: skip
_DEPTH = 4
_first_seen: WeakKeyDictionary[Any, dict[str, Any]] = WeakKeyDictionary()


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
