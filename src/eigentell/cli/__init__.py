"""The command line: it parses, calls and prints. Heavy imports wait until a command runs, so that help is quick."""

import typer

from eigentell.cli import audit_commands, data_command, lab_commands, result_commands, theory_commands
from eigentell.cli.running import Program

app = typer.Typer(
    cls=Program,
    help="Tell whether a model or its training data was poisoned, show the trigger, and repair the model.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.add_typer(audit_commands.app)
app.add_typer(data_command.app)
app.add_typer(result_commands.app)
app.add_typer(theory_commands.app, name="theory")
app.add_typer(lab_commands.app, name="lab")


def main() -> None:
    app(prog_name="eigentell")
