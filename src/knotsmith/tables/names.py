"""The names of a table's columns, and finding a column by its name or by its place in the file."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from difflib import get_close_matches

from knotsmith.core.errors import InputError
from knotsmith.core.wording import listed
from knotsmith.tables.cells import name_key


def place_of(name: str) -> int | None:
    """The place, from 0, that a name such as `column 3` gives to a column of a table without a header."""
    found = re.fullmatch(r"column([1-9]\d{0,5})", name_key(name))
    return int(found[1]) - 1 if found else None


class ColumnNames:
    def __init__(self, source: str, header: Sequence[str] | None, width: int, *, numbered: bool) -> None:
        """With `numbered`, a whole number that is no column's name means the column in that place, from 1."""
        self.source, self.has_header, self.numbered = source, header is not None, numbered
        names = header if header is not None else [f"column {place + 1}" for place in range(width)]
        self.by_place = {place: name for place, name in enumerate(names) if name}
        self._exact = Counter(self.by_place.values())
        for name, count in self._exact.most_common(1):
            if count > 1:
                raise InputError(f"{source} has {count} columns named {name!r}. Give each column its own name.")
        self._by_key = defaultdict(list)
        for name in self._exact:
            self._by_key[name_key(name)].append(name)

    def matches(self, name: str) -> list[str]:
        if name in self._exact:
            return [name]
        if (key := name_key(name)) in self._by_key:
            return self._by_key[key]
        if self.numbered and re.fullmatch(r"\d{1,6}", name) and int(name) - 1 in self.by_place:
            return [self.by_place[int(name) - 1]]
        return []

    def find(self, name: str) -> str:
        """The column of this name, in any letter case and spacing."""
        matches, names = self.matches(name), list(self._exact)
        if len(matches) == 1:
            return matches[0]
        if matches:
            raise InputError(f"{name!r} could be any of the columns {matches} of {self.source}. Spell it exactly.")
        if not self.has_header:
            by_number = "a column's number, from 1, or " if self.numbered else ""
            hint = f" No row of names was found, so give {by_number}the names' row with --header-row."
        elif nearest := self._nearest(name):
            hint = f" Did you mean {nearest[0]!r}?"
        else:
            hint = " If its first row is data, give --no-header." if place_of(name) is not None else ""
        columns = listed([repr(each) for each in names], 20)
        raise InputError(f"{self.source} has no column {name!r}.{hint} Its columns are: {columns}.")

    def _nearest(self, name: str) -> list[str]:
        """Names that are spelt much like it, or else that start with it, as `Temp (°C)` does with `temp`."""
        key = name_key(name)
        keys = get_close_matches(key, self._by_key, n=1) or [each for each in self._by_key if each.startswith(key)]
        return self._by_key[keys[0]] if keys else []
