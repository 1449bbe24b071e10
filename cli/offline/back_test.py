"""A back-test's answer in the shell."""

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from brinell.console.offline.back_test import BackTest


def print_back_test(tested: BackTest) -> None:
    console = Console()
    print(tested.answer())
    for shown in tested.tables():
        columns = (
            Column(heading, justify="right" if at in shown.numbers else "left", overflow="fold")
            for at, heading in enumerate(shown.headings)
        )
        table = Table(*columns, box=None)
        for row in shown.rows:
            table.add_row(*map(Text, row))
        print(f"\n{shown.title}")
        console.print(table)
    print(*tested.notes, sep="\n")
