"""Versions of stored formats, and the one way in which an older one is brought up to date."""

from collections.abc import Callable
from typing import Concatenate

from brinell.core.errors import InputError


class Format[T, **P]:
    """The first migration takes version 1 to 2, and so on: adding one raises the version.

    A migration is only ever given a copy in memory or an open transaction, so a crash in the
    middle leaves what was stored as it was.
    """

    def __init__(self, name: str, *migrations: Callable[Concatenate[T, P], T]) -> None:
        self.name, self._migrations = name, migrations
        self.version = 1 + len(migrations)

    def check(self, found: int) -> None:
        if found > self.version:
            raise InputError(f"{self.name} format {found} needs a newer Brinell")
        if found < 1:
            raise InputError(f"there is no {self.name} format {found}: it is damaged")

    def migrate(self, stored: T, found: int, /, *args: P.args, **kwargs: P.kwargs) -> T:
        self.check(found)
        for migration in self._migrations[found - 1 :]:
            stored = migration(stored, *args, **kwargs)
        return stored
