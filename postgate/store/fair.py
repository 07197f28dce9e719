"""A queue in which no group can make another wait."""

from collections.abc import Hashable
from itertools import islice
from typing import Generic, TypeVar

T = TypeVar("T", bound=Hashable)


class FairQueue(Generic[T]):
    """Each item is in it once. Within a group, the first in is the first out."""

    def __init__(self) -> None:
        self._groups: dict[Hashable, dict[T, None]] = {}
        self._items: dict[T, Hashable] = {}  # with their groups

    def __len__(self) -> int:
        return len(self._items)

    def __contains__(self, item: T) -> bool:
        return item in self._items

    def add(self, item: T, group: Hashable) -> None:
        """An item that waits in another group is moved."""
        if (former := self._items.get(item, group)) != group:
            del self._groups[former][item]
            if not self._groups[former]:
                del self._groups[former]
        self._items[item] = group
        self._groups.setdefault(group, {})[item] = None

    def take(self, most: int) -> list[T]:
        """In equal shares. What a short group leaves of its share goes to the others."""
        taken: list[T] = []
        served = {name: self._groups.pop(name) for name in list(islice(self._groups, most))}
        for number, group in enumerate(sorted(served.values(), key=len)):
            share = list(islice(group, (most - len(taken)) // (len(served) - number)))
            for item in share:
                del group[item], self._items[item]
            taken += share
        self._groups.update((name, group) for name, group in served.items() if group)
        return taken
