"""Follow parts to everything that an object can reach, and read or write at the end of a path."""

from collections import deque
from collections.abc import Callable, Hashable, Iterator, Mapping, MutableMapping
from typing import NamedTuple

from .parts import ATOMS, Holder, copied, holders, parts
from .tree import Path, with_parts


class Visit(NamedTuple):
    path: Path  # one of the shortest that lead to the object
    node: object
    holders: list[Holder]
    copies: list[Holder]  # what each holder had when it was visited


def walk(root: object, is_leaf: Callable[[object], bool] = lambda _: False) -> Iterator[Visit]:
    """Visit each object that can be reached once, the nearest first. Plain numbers are skipped."""
    # Keeping each object alive means that no other can take over its id.
    seen = {id(root): root}
    waiting: deque[tuple[Path, object]] = deque([((), root)])
    while waiting:
        path, node = waiting.popleft()
        own = [] if is_leaf(node) else holders(node)
        copies = [copied(holder) for holder in own]
        yield Visit(path, node, own, copies)
        for plain in copies:
            if type(plain) is list and ATOMS.issuperset(map(type, plain)):
                continue  # This is much quicker for a long row of numbers.
            for key, part in enumerate(plain) if type(plain) in (list, tuple) else plain.items():
                if type(part) not in ATOMS and id(part) not in seen:
                    seen[id(part)] = part
                    waiting.append(((*path, key), part))


def get(root: object, path: Path) -> object:
    """Return what lies at a path now, or raise LookupError."""
    for key in path:
        root = _holder_of(root, key)[key]
    return root


def put(root: object, path: Path, value: object) -> None:
    """Replace what lies at a path. A container that cannot change is itself replaced by a copy."""
    parent, key = get(root, path[:-1]), path[-1]
    if _is_mutable(holder := _holder_of(parent, key)):
        holder[key] = value
    else:
        put(root, path[:-1], with_parts(parent, parts(parent) | {key: value}))


def can_put(root: object, path: Path) -> bool:
    """Can the part's holder change, or else be replaced by a copy?"""
    if not path:
        return False
    parent = get(root, path[:-1])
    if _is_mutable(_holder_of(parent, path[-1])):
        return True
    return isinstance(parent, (tuple, Mapping)) and can_put(root, path[:-1])


def _holder_of(node: object, key: Hashable) -> Holder:
    for holder in holders(node):
        if key in (holder if isinstance(holder, Mapping) else range(len(holder))):
            return holder
    if isinstance(node, Mapping):
        return node
    raise LookupError(key)


def _is_mutable(holder: Holder) -> bool:
    return isinstance(holder, (MutableMapping, list, deque))
