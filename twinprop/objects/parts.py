"""What an object's parts are. Everything that walks, saves or rebuilds objects starts here.

An object keeps its parts in holders. A list or dict is its own holder, an instance has its
attributes, and a function has the variables that it uses from outside. A holder is a live view:
writing to it changes the object.
"""

import functools
import struct
from abc import abstractmethod
from collections import deque
from collections.abc import Hashable, Iterable, Iterator, Mapping, MutableMapping
from contextlib import suppress
from types import (
    BuiltinMethodType,
    CodeType,
    FunctionType,
    LazyImportType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

import numpy as np

from ..numerics import Array
from . import pandas, torch
from .origin import class_origin, is_users, module_origin

type Holder = Any  # a mapping from keys to parts, or a sequence of parts
type Parts = dict[Hashable, object]

# These have no parts, and never change.
ATOMS = frozenset({float, int, bool, str, bytes, complex, type(None), np.float64, np.float32})
# Python's own wrappers hold a function or its arguments under these names.
WRAPPED: dict[type, tuple[str, ...]] = {
    MethodType: ("__self__", "__func__"),
    BuiltinMethodType: ("__self__",),
    functools.partial: ("func", "args", "keywords"),
    functools.partialmethod: ("func", "args", "keywords"),
    functools.cached_property: ("func",),
    property: ("fget", "fset"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
}
DEFAULTS = {name: vars(FunctionType)[name] for name in ("__defaults__", "__kwdefaults__")}
# Of Python's other classes, only these modules' hold plain data. A file or lock is left alone.
PLAIN_MODULES = ("collections", "argparse")


class View[K](MutableMapping[K, object]):
    """Parts that are not kept in a dict of their own. Subclasses say how to read and write them."""

    @abstractmethod
    def copy(self) -> dict[K, object]:
        """Return the parts as they are now."""

    def __getitem__(self, key: K) -> object:
        return self.copy()[key]

    def __iter__(self) -> Iterator[K]:
        return iter(self.copy())

    def __len__(self) -> int:
        return len(self.copy())


class Attributes(View[str]):
    """Attributes that lie outside an object's __dict__, such as slots.

    They are reached through the descriptors of the classes that declare them. That works on a
    frozen dataclass too, and gets past a subclass's property of the same name.
    """

    def __init__(self, owner: object, descriptors: Mapping[str, Any]) -> None:
        self.owner, self.descriptors = owner, descriptors

    def copy(self) -> dict[str, object]:
        found = {}
        for name, descriptor in self.descriptors.items():
            try:
                found[name] = descriptor.__get__(self.owner)
            except AttributeError:  # The slot is empty.
                continue
        return found

    def __setitem__(self, name: str, value: object) -> None:
        self.descriptors[name].__set__(self.owner, value)

    def __delitem__(self, name: str) -> None:
        self.descriptors[name].__delete__(self.owner)


class Namespace(View[str]):
    """What the user wrote in a class or module, without Python's own bookkeeping."""

    def __init__(self, owner: type | ModuleType) -> None:
        self.owner = owner

    def copy(self) -> dict[str, object]:
        return {
            name: value
            for name, value in vars(self.owner).items()
            if not name.startswith("__") or isinstance(value, FunctionType)
        }

    def __setitem__(self, name: str, value: object) -> None:
        setattr(self.owner, name, value)

    def __delitem__(self, name: str) -> None:
        delattr(self.owner, name)


class Variables(View[str]):
    """The variables that a function closes over, and the globals that its code names."""

    def __init__(self, function: FunctionType) -> None:
        code = function.__code__
        self.cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        self.globals, self.names = function.__globals__, _global_names(code)

    def copy(self) -> dict[str, object]:
        found = {name: self.globals[name] for name in self.names if name in self.globals}
        for name, value in found.items():
            if type(value) is LazyImportType:
                with suppress(ImportError):
                    found[name] = value.resolve()
        for name, cell in self.cells.items():
            try:
                found[name] = cell.cell_contents
            except ValueError:  # The variable has not been given a value yet.
                found.pop(name, None)
        return found

    def __setitem__(self, name: str, value: object) -> None:
        if name in self.cells:
            self.cells[name].cell_contents = value
        else:
            self.globals[name] = value

    def __delitem__(self, name: str) -> None:
        if name in self.cells:
            del self.cells[name].cell_contents
        else:
            del self.globals[name]


class Entries(View[int]):
    """The entries of an array of objects, such as a list of weights of different shapes."""

    def __init__(self, array: Array) -> None:
        self.array = array

    def copy(self) -> dict[int, object]:
        return dict(enumerate(self.array.flat))

    def __setitem__(self, i: int, value: object) -> None:
        self.array[np.unravel_index(i, self.array.shape)] = value

    def __delitem__(self, i: int) -> None:
        raise TypeError("an array keeps its size")


def holders(node: Any) -> list[Holder]:
    """Return the mappings and sequences in which an object keeps its parts."""
    cls = type(node)
    if cls in (dict, list, tuple):
        return [node]
    if isinstance(node, np.ndarray):
        entries = [Entries(node)] if node.dtype == object else []
        return entries if cls is np.ndarray else [*entries, getattr(node, "__dict__", {})]
    if cls is FunctionType and is_users(node.__code__.co_filename):
        return [Variables(node), vars(node), Attributes(node, DEFAULTS)]
    if isinstance(node, ModuleType):
        return [Namespace(node)] if module_origin(node) == "user" else []
    if isinstance(node, type):
        is_open = class_origin(node) == "user"
        return [Namespace(node), frozendict(__bases__=node.__bases__)] if is_open else []
    if cls in WRAPPED:
        return [frozendict({name: getattr(node, name) for name in WRAPPED[cls]})]
    if torch.owns(node):
        return [vars(node), Attributes(node, {n: getattr(cls, n) for n in torch.attributes(node)})]
    return _items(node) + _attributes(node)


def copied(holder: Holder) -> Holder:
    """Return what a holder has now, in a plain container that will not follow its changes."""
    if type(holder) in (tuple, frozendict):
        return holder
    if type(holder) in (dict, list) or isinstance(holder, View):
        return holder.copy()
    return dict(holder.items()) if isinstance(holder, Mapping) else list(holder)


def items(holder: Holder) -> Iterable[tuple[Hashable, object]]:
    """Return a holder's keys and parts as they are now."""
    plain = copied(holder)
    return enumerate(plain) if type(plain) in (list, tuple) else plain.items()


def parts(node: object) -> Parts:
    """Return all of an object's parts, by key, place or name."""
    return {key: part for holder in reversed(holders(node)) for key, part in items(holder)}


def _items(node: object) -> list[Holder]:
    if isinstance(node, tuple) and hasattr(node, "_fields"):
        return [frozendict(zip(node._fields, node, strict=True))]
    if isinstance(node, (set, frozenset)):
        return [tuple(node)]
    # Any other mapping may compute or load its items, so it is reached through its attributes.
    is_plain = isinstance(node, (dict, list, tuple, deque, frozendict, MappingProxyType))
    return [node] if is_plain else []


def _attributes(node: object) -> list[Holder]:
    cls: type = type(node)
    own = getattr(node, "__dict__", None) if cls.__dictoffset__ else None
    if not _is_transparent(cls) or pandas.owns(node):
        # A decorator or compiler leaves the user's own function here.
        is_wrapper = isinstance(own, dict) and "__wrapped__" in own
        return [frozendict(__wrapped__=vars(node)["__wrapped__"])] if is_wrapper else []
    found: list[Holder] = [own] if isinstance(own, dict) else []
    if slots := _slots(cls):
        found.append(Attributes(node, slots))
    return [*found, frozendict(__class__=cls)] if class_origin(cls) == "user" else found


@functools.lru_cache(1024)
def _is_transparent(cls: type) -> bool:
    """Do attributes hold all the state of this class's instances?

    A library's object may also keep state in C, as a function that numba has compiled does.
    Restoring only its other half would break it, so it is left alone.
    """
    origin = class_origin(cls)
    if origin == "user" or cls is SimpleNamespace or _compiled_fields(cls):
        return True
    if origin == "python":
        return cls.__module__ in PLAIN_MODULES
    base = next(base for base in (dict, list, tuple, object) if issubclass(cls, base))
    return cls.__basicsize__ <= base.__basicsize__ + struct.calcsize("P") * len(_slots(cls))


@functools.lru_cache(1024)
def _slots(cls: type) -> dict[str, object]:
    declaring = (vars(base) for base in cls.__mro__ if "__slots__" in vars(base))
    members = (pair for names in declaring for pair in names.items())
    slots = {name: member for name, member in members if isinstance(member, MemberDescriptorType)}
    return slots | {name: getattr(cls, name) for name in _compiled_fields(cls)}


def _compiled_fields(cls: type) -> Iterable[str]:
    """The fields of a class that numba's jitclass has compiled work as slots do."""
    return getattr(vars(cls).get("_numba_type_"), "struct", ())


@functools.lru_cache(4096)
def _global_names(code: CodeType) -> dict[str, None]:
    """Return every name that this code, or a function inside it, might look up as a global."""
    names = dict.fromkeys(name for name in code.co_names if not name.startswith("__"))
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            names |= _global_names(constant)
    return names
