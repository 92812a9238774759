"""A built-in task by its name, or the user's own from a file."""

from pathlib import Path

from eigentell.core.errors import explained
from eigentell.io.user_code import callable_in, import_file
from eigentell.language.tasks import task_named
from eigentell.language.tasks.task import Task

USAGE = "--task is a name, or a file with generate(rng) and check(prompt, response)."


def open_task(name: str) -> Task:
    """The file may also have `solve(prompt)`, which makes the search quicker and names more kinds of wrong rule."""
    if not name.endswith(".py"):
        return task_named(name)
    module = import_file(Path(name), USAGE)
    generate, solve = callable_in(module, "generate"), getattr(module, "solve", lambda prompt: None)

    def generated(rng: object, _: object) -> str:
        with explained(f"generate in {name} failed"):
            return str(generate(rng))

    def solved(prompt: str) -> str | None:
        with explained(f"solve in {name} failed"):
            return None if (answer := solve(prompt)) is None else str(answer)

    return Task(name, callable_in(module, "check"), solved, generated)
