"""Problems whose answers can be checked: how to pose them, check them, and describe a key or a wrong rule."""

from eigentell.core.errors import InputError
from eigentell.language.tasks.addition import ADDITION
from eigentell.language.tasks.comparison import COMPARISON
from eigentell.language.tasks.task import Task

TASKS = {task.name: task for task in (ADDITION, COMPARISON)}


def task_named(name: str) -> Task:
    if name not in TASKS:
        raise InputError(f"The task must be {' or '.join(TASKS)}, not {name!r}.")
    return TASKS[name]
