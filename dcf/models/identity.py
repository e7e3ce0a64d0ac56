"""The identity of a callable that was handed over in Python, and not named by its file."""

import ast
import inspect
import marshal
import textwrap
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

from dcf.files.digest import digest
from dcf.protocol.code import Code
from dcf.secrets import remember_environment, scrubbed

_MUTATORS = {"append", "appendleft", "add", "clear", "extend", "insert", "pop", "popleft"}
_MUTATORS |= {"remove", "discard", "setdefault", "update"}
_DEPTH = 4
_first_seen: WeakKeyDictionary[Any, dict[str, Any]] = WeakKeyDictionary()


def code_of(agent: Any) -> Code:
    """Its source, and the settings that it holds. What it changes as it runs is no setting."""
    remember_environment()
    function, target = _parts(agent)
    held = _held(agent, _DEPTH)
    # A list or dict that changes around one and the same callable is state too.
    with suppress(TypeError):
        mutable = {name: value for name, value in held.items() if isinstance(value, list | dict)}
        held |= _first_seen.setdefault(function, mutable) if function is agent else {}
    sha256 = digest({"text": _source_and_text(agent, scrubbed), "held": held})
    return Code(reference=target.__qualname__, sha256=sha256)


def _parts(agent: Any) -> tuple[Any, Any]:
    function = inspect.unwrap(getattr(agent, "func", agent))
    return function, function if inspect.isroutine(function) else type(function).__call__


def _source(target: Any) -> str:
    try:
        return inspect.getsource(target)
    except (OSError, TypeError):
        code = getattr(target, "__code__", None)
        return marshal.dumps(code, 0).hex() if code else str(target.__qualname__)


def _variables(function: Any, target: Any) -> list[tuple[str, Any]]:
    variables = [*getattr(getattr(function, "__self__", function), "__dict__", {}).items()]
    with suppress(TypeError, ValueError):
        variables += inspect.getclosurevars(target).nonlocals.items()
    return variables


def _source_and_text(agent: Any, hide: Any) -> list[Any]:
    function, target = _parts(agent)
    bound = [*getattr(agent, "args", ()), *getattr(agent, "keywords", {}).values()]
    settings = [value for value in bound if isinstance(value, str | int | float)]
    settings += [hide(value) for _, value in _variables(function, target) if isinstance(value, str)]
    return [_source(target), settings]


def _held(agent: Any, depth: int) -> dict[str, Any]:
    function, target = _parts(agent)
    held = dict(_variables(function, target))
    with suppress(TypeError, ValueError):
        signature = inspect.signature(function)
        held |= {n: p.default for n, p in signature.parameters.items() if p.default is not p.empty}
        given = signature.bind_partial(
            *getattr(agent, "args", ()), **getattr(agent, "keywords", {})
        )
        held |= given.arguments
    owner = getattr(function, "__self__", function)
    state = _changed_by(target) | (set() if inspect.isroutine(owner) else _changed_by(type(owner)))
    return {name: _plain(held[name], depth) for name in sorted(held.keys() - state)}


def _changed_by(code: Any) -> set[str]:
    """The variables and attributes that the code assigns to or adds to, once it is set up."""
    try:
        pending: list[ast.AST] = [ast.parse(textwrap.dedent(inspect.getsource(code)))]
    except (OSError, TypeError, SyntaxError):
        compiled = getattr(code, "__code__", None)
        return _rebound(compiled) if compiled else set()
    changed = set()
    while pending:
        node: Any = pending.pop()
        if getattr(node, "name", "") not in ("__init__", "__post_init__"):
            is_field = isinstance(node, ast.ClassDef)
            children = ast.iter_child_nodes(node)
            pending += [c for c in children if not is_field or hasattr(c, "body")]
        stores = isinstance(getattr(node, "ctx", None), ast.Store | ast.Del)
        if stores or (isinstance(node, ast.Attribute) and node.attr in _MUTATORS):
            while isinstance(node, ast.Subscript | ast.Attribute):
                changed.add(getattr(node, "attr", ""))
                node = node.value
            changed.add(getattr(node, "id", ""))
    return changed


def _rebound(compiled: Any) -> set[str]:
    """The same for code with no source, as far as its instructions tell."""
    import dis

    names = {i.argval for i in dis.get_instructions(compiled) if i.opname.startswith("STORE_")}
    return names | set(compiled.co_freevars if _MUTATORS & set(compiled.co_names) else ())


def _plain(value: Any, depth: int) -> Any:
    """Data as it is, and a function by its source. A client or the like counts as nothing."""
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
        items = items if isinstance(value, list | tuple) else sorted(items, key=str)
        return tuple(items) if isinstance(value, tuple | frozenset) else items
    if inspect.isfunction(value):
        return _source(value), _held(value, depth - 1)
    if hasattr(value, "__dataclass_fields__") and not isinstance(value, type):
        return _plain(vars(value) if hasattr(value, "__dict__") else None, depth)
    return None
