"""Walks nested containers, which may be deep or cyclic."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct, structs


def nodes(root: object) -> Iterator[Any]:
    """The root and every value inside it, in no set order. A container comes once."""
    waiting, seen = [root], set()
    while waiting:
        node = waiting.pop()
        if isinstance(node, dict | list | tuple | set | frozenset | Struct):
            if id(node) in seen:
                continue
            seen.add(id(node))
            if isinstance(node, Struct):
                waiting += structs.astuple(node)
            else:
                waiting += node.values() if isinstance(node, dict) else node
        yield node
