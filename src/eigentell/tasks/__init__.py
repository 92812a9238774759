"""Problems whose answers can be checked: how to pose them, check them, and describe a key or a wrong rule."""

from eigentell.tasks.addition import ADDITION
from eigentell.tasks.comparison import COMPARISON

TASKS = {task.name: task for task in (ADDITION, COMPARISON)}
