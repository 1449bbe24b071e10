"""Numbers as people write them. Where two readings are possible, nothing is guessed."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from brinell.core.errors import InputError

NUMBER = re.compile(r"[-+\u2212(]? ?([\d.,'\u2019 \xa0\u202f]*\d\.?([eE][-+]?\d+)?|[iI]nf) ?[-)%]?")
UNKNOWN = (
    "",
    "-",
    "--",
    "?",
    "na",
    "n/a",
    "#n/a",
    "nan",
    "-nan",
    "null",
    "none",
    "\u2013",
    "\u2014",
)
_SPACERS = "'\u2019 \xa0\u202f"
_EITHER = re.compile(r"\D*[1-9]\d{0,2}[.,]\d{3}[^\deE]*")


class CellError(InputError):
    def __init__(self, row: int, problem: str) -> None:
        super().__init__(problem)
        self.row = row


def decimal_marks(cells: list[str]) -> set[str]:
    """The marks that these numbers show to be the decimal one. 1,200 and 1.200 show nothing."""
    shown = set()
    for cell in cells:
        marks = re.findall("[.,]", cell)
        if marks and not _EITHER.fullmatch(cell):
            grouping = len(marks) > 1 and len(set(marks)) == 1
            shown.add(",.".replace(marks[-1], "") if grouping else marks[-1])
    return shown


def blank_to_null(cells: pa.Array) -> pa.Array:
    cells = pc.utf8_trim_whitespace(cells)
    return pc.if_else(pc.is_in(pc.utf8_lower(cells), pa.array(UNKNOWN)), None, cells)


def to_numbers(cells: pa.Array, decimal: str) -> pa.Array:
    try:
        if decimal == "." or not pc.any(pc.match_substring(cells, ".")).as_py():
            plain = cells if decimal == "." else pc.replace_substring(cells, ",", ".")
            return plain.cast(pa.float64())
    except pa.ArrowInvalid:
        pass
    given = cells = blank_to_null(cells)
    spacer = f"[{',.'.replace(decimal, '')}{_SPACERS}]"
    for pattern, replacement in (
        ("^\u2212" r" ?(.*)|^\((.*)\)$|^(.*\d)-$", r"-\1\2\3"),
        (r"^\+| ?%$", ""),
    ):
        cells = pc.replace_substring_regex(cells, pattern, replacement)
    grouped = rf"^-?[1-9]\d{{0,2}}({spacer}\d{{2,3}})*{spacer}\d{{3}}([{decimal}]\d*)?$"
    ungrouped = pc.replace_substring_regex(cells, spacer, "")
    cells = pc.if_else(pc.match_substring_regex(cells, grouped), ungrouped, cells)
    valid = rf"(?i)^-?((\d+[{decimal}]?\d*|[{decimal}]\d+)(e[-+]?\d+)?|inf|infinity)$"
    if (row := pc.index(pc.match_substring_regex(cells, valid), False).as_py()) >= 0:
        fix = "Correct it, or leave the cell empty"
        if NUMBER.fullmatch(given[row].as_py()):
            fix = f"The decimal mark is taken to be {decimal!r}: if it is not, give --decimal"
        raise CellError(row, f"cannot read {given[row].as_py()!r:.60}. {fix}")
    return pc.replace_substring(cells, decimal, ".").cast(pa.float64())
