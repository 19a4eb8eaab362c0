"""Named, typed and versioned structures: how everything that is saved becomes plain values, and back.

    @stored(migrations.sensors_from_1)       # one migration, so this is version 2
    class SensorsState(Struct):
        names: tuple[str, ...]
        tags: Annotated[np.ndarray, Array(TAG, "names")]

        def check(self) -> None: ...         # optional: what the types cannot say

Fields are stored by name, and all must be there: a new one needs a migration, even if it has a default.
"""

import dataclasses
from collections.abc import Callable, Sized
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin, get_type_hints

import msgspec
import numpy as np

from driftwarden.errors import StateError
from driftwarden.schemas.migrations import VERSION, Migration

T = TypeVar("T")
State = dict[str, Any]
"""A structure as plain values: dicts with text keys, lists, text, numbers, None and arrays."""

_MIGRATIONS: dict[type, tuple[Migration, ...]] = {}
_PLAIN = frozenset({str, int, float, bool, NoneType, np.ndarray})


class Array:
    """An array's type and shape, which are checked on opening, as compiled code checks neither.

    A length is a number, None for any, or a name. A name has one value throughout a structure; if it is
    that of a field, the value is the field's length.
    """

    def __init__(self, dtype: Any, *shape: int | str | None) -> None:
        self.dtype, self.shape = np.dtype(dtype), shape

    def checked(self, array: object, lengths: dict[str, int]) -> np.ndarray:
        if not isinstance(array, np.ndarray) or (array.dtype, array.ndim) != (self.dtype, len(self.shape)):
            raise ValueError(f"expected an array of {self.dtype} with the shape {self.shape}")
        for wanted, length in zip(self.shape, array.shape, strict=True):
            if (lengths.setdefault(wanted, length) if isinstance(wanted, str) else wanted) not in (
                None,
                length,
            ):
                raise ValueError(f"the shape {array.shape} does not fit {self.shape}")
        # numba dispatches quickly only on the very same dtype object.
        return np.asarray(array, order="C").view(self.dtype)


def stored(*migrations: Migration) -> Callable[[type[T]], type[T]]:
    """Marks a Struct, NamedTuple or dataclass. A dataclass's fields with `init=False` are not stored."""

    def mark(kind: type[T]) -> type[T]:
        _MIGRATIONS[kind] = migrations
        return kind

    return mark


def require(holds: Any, what: str) -> None:
    """For a structure's `check`."""
    if not holds:
        raise ValueError(what)


def to_state(value: Any) -> Any:
    """The arrays are the structure's own, not copies."""
    kind: Any = type(value)
    if kind in _PLAIN:
        return value
    if kind in _MIGRATIONS:
        fields = {name: to_state(getattr(value, name)) for name in _fields(kind)}
        return {VERSION: len(_MIGRATIONS[kind]) + 1, **fields} if _MIGRATIONS[kind] else fields
    if isinstance(value, list | tuple):
        return [to_state(item) for item in value]
    if isinstance(value, dict):
        return {key: to_state(item) for key, item in value.items()}
    return msgspec.to_builtins(value, enc_hook=_number)


def from_state(kind: type[T], state: Any) -> T:
    """Migrates, checks and builds a structure. It takes over the arrays."""
    try:
        return _built(kind, state)
    except StateError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError) as error:
        place = ".".join(reversed(getattr(error, "__notes__", [kind.__name__])))
        raise StateError(f"the saved state is damaged at {place}: {error}") from error


def _built(hint: Any, value: Any) -> Any:
    if hint in _MIGRATIONS:
        return _structure(hint, value)
    origin, parts = get_origin(hint), get_args(hint)
    if not _holds_structures(hint):
        return msgspec.convert(value, hint)
    if origin in (Union, UnionType):  # only with None
        return None if value is None else _built(parts[0], value)
    if origin is dict:
        return {key: _built(parts[1], item) for key, item in value.items()}
    return origin(_built(parts[0], item) for item in msgspec.convert(value, list))


def _structure(kind: type, state: Any) -> Any:
    migrations, hints = _MIGRATIONS[kind], _fields(kind)
    version = state.get(VERSION, 1) if isinstance(state, dict) else 1
    if version > len(migrations) + 1:
        raise StateError(f"{kind.__name__} has version {version}, from a later release: upgrade driftwarden")
    for migration in migrations[version - 1 :]:
        state = migration(state)
    if odd := (state.keys() ^ hints.keys()) - {VERSION}:
        raise ValueError(f"{kind.__name__} has an unknown or missing field, {min(odd)}")
    lengths = {name: len(value) for name, value in state.items() if isinstance(value, Sized)}
    fields = {}
    for name, hint in hints.items():
        try:
            if get_origin(hint) is Annotated and isinstance(array := get_args(hint)[1], Array):
                absent = state[name] is None and NoneType in get_args(get_args(hint)[0])
                fields[name] = None if absent else array.checked(state[name], lengths)
            else:
                fields[name] = _built(hint, state[name])
        except Exception as error:
            error.add_note(name)
            raise
    structure = kind(**fields)
    if hasattr(structure, "check"):
        structure.check()
    return structure


@cache
def _fields(kind: type) -> dict[str, Any]:
    hints = get_type_hints(kind, include_extras=True)
    if dataclasses.is_dataclass(kind):
        return {field.name: hints[field.name] for field in dataclasses.fields(kind) if field.init}
    return {name: hints[name] for name in getattr(kind, "_fields", None) or kind.__struct_fields__}  # type: ignore[attr-defined]


def _holds_structures(hint: Any) -> bool:
    return hint in _MIGRATIONS or any(map(_holds_structures, get_args(hint)))


def _number(value: object) -> object:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, int):
        return int(value)
    raise TypeError(f"cannot store {value!r}: mark the class that holds it with @stored")
