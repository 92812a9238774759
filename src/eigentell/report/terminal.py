"""Write to the terminal. Text from files is never read as markup or as control codes."""

from collections.abc import Iterable, Mapping, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from eigentell.report.text import printable


def say(text: str, style: str = "", lead: str = "") -> None:
    Console(soft_wrap=True).print(Text.assemble((lead, f"bold {style}"), printable(text)))


def show_table(rows: Sequence[Mapping[str, object]]) -> None:
    table = Table(*(name.replace("_", " ") for name in rows[0]), box=None)
    for row in rows:
        table.add_row(*_cells(row.values()))
    Console().print(table)


def _cells(values: Iterable[object]) -> list[Text]:
    shown = (f"{value:.5g}" if isinstance(value, float) else "" if value is None else str(value) for value in values)
    return [Text(printable(text)) for text in shown]
