"""Progress bars on standard error. They are silent unless the caller is inside `shown()`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

_display: ContextVar[Progress | None] = ContextVar("display", default=None)


@contextmanager
def shown() -> Iterator[None]:
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    console = Console(stderr=True)
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as display:
        token = _display.set(display)
        try:
            yield
        finally:
            _display.reset(token)


@contextmanager
def stage(description: str, total: float | None = None) -> Iterator[Callable[[], None]]:
    """One step of the work. Call what it yields after each of the `total` units."""
    display = _display.get()
    if display is None:
        yield lambda: None
        return
    if display.disable:  # a log file gets one line a stage in place of a moving bar
        display.console.print(description, markup=False, highlight=False)
    task = display.add_task(description, total=total)
    try:
        yield lambda: display.advance(task)
    finally:
        display.remove_task(task)
