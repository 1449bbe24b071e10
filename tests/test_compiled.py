import os
import subprocess
import sys
from pathlib import Path

SOURCES = {
    "parts.py": """
from enum import IntEnum
from typing import NamedTuple
from brinell.models.numerics.compiled import compiled
GAIN = 2
class Kind(IntEnum):
    LOUD = 1
class Pair(NamedTuple):
    low: int; high: int
@compiled
def offset():
    return 10
""",
    "main.py": """
from brinell.models.numerics.compiled import compiled
from parts import GAIN, Kind, Pair, offset
@compiled
def constant(pair):
    return GAIN
@compiled
def callee(pair):
    return offset()
@compiled
def member(pair):
    return Kind.LOUD.value
@compiled
def field(pair):
    return pair.low
@compiled
def untouched():
    return 7
kernels = constant, callee, member, field, untouched
print([*(each(Pair(3, 4)) for each in kernels[:-1]), untouched()])
print([each.__name__ for each in kernels if each.stats.cache_misses])
""",
}


def test_an_edit_recompiles_the_kernels_that_it_affects_and_no_others(tmp_path):
    def run():
        environment = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path)}
        command = [sys.executable, "-B", tmp_path / "main.py"]
        return subprocess.check_output(command, env=environment, text=True).splitlines()

    for name, text in SOURCES.items():
        Path(tmp_path, name).write_text(text)
    assert run()[0] == "[2, 10, 1, 3, 7]"

    edited = SOURCES["parts.py"].replace("GAIN = 2", "GAIN = 5").replace("return 10", "return 20")
    edited = edited.replace("LOUD = 1", "LOUD = 6").replace("low: int; high", "high: int; low")
    Path(tmp_path, "parts.py").write_text(edited)
    Path(tmp_path, "main.py").write_text("# A comment moves every line.\n" + SOURCES["main.py"])
    assert run() == ["[5, 20, 6, 4, 7]", "['constant', 'callee', 'member', 'field']"]
