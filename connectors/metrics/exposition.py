"""Prometheus's text format.

A line of a thousand machines has tens of thousands of series. The client library escapes every
label of each at every scrape, while the flow waits; here a machine's are escaped once.
"""

import math
from collections import defaultdict


def labels(**values: object) -> str:
    escaped = (
        str(v).replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")
        for v in values.values()
    )
    return ",".join(f'{name}="{value}"' for name, value in zip(values, escaped, strict=True))


class Page:
    """`meanings` has the help text of every metric. A name that ends in _total is a counter's."""

    def __init__(self, meanings: dict[str, str]) -> None:
        self._meanings = meanings
        self._lines: dict[str, list[str]] = defaultdict(list)

    def add(self, name: str, of: str, value: float) -> None:
        """A value that is not known makes no series."""
        if math.isfinite(value):
            self._lines[name].append(f"brinell_{name}{{{of}}} {value + 0}\n")

    def text(self) -> str:
        parts = []
        for name, lines in self._lines.items():
            kind = "counter" if name.endswith("_total") else "gauge"
            parts += [
                f"# HELP brinell_{name} {self._meanings[name]}\n",
                f"# TYPE brinell_{name} {kind}\n",
            ]
            parts += lines
        return "".join(parts)
