"""Write to the terminal. Text from files is never read as markup or as control codes."""

from collections.abc import Mapping, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from eigentell.report.text import cell, printable

WIDEST = 400


def say(text: str, style: str = "", lead: str = "") -> None:
    Console(soft_wrap=True).print(Text.assemble((lead, f"bold {style}"), printable(text)))


def show_table(rows: Sequence[Mapping[str, object]]) -> None:
    table = Table(*(name.replace("_", "\n", 1).replace("_", " ") for name in rows[0]), box=None)
    for row in rows:
        table.add_row(*(Text(printable(cell(value))) for value in row.values()))
    Console(width=WIDEST).print(table)  # a narrow terminal wraps the lines, where Rich would cut the numbers
