"""The `frozenread` command: subcommand registration and top-level error handling.

Commands import heavy modules inside their functions, so that `--help` and the splash screen appear quickly.
"""

import io
import signal
import sys

import typer

from frozenread.atomic_io import handle_termination
from frozenread.cli import cases, datasets, doctor, export, read, stitch, study, tissue, train, window
from frozenread.errors import to_user_error

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command("open")(window.open_frames)
for command in (
    window.demo,
    read.read,
    stitch.stitch,
    tissue.normalize,
    tissue.patches,
    datasets.agreement,
    export.import_labels,
    datasets.download,
    train.train,
    datasets.evaluate,
    doctor.doctor,
):
    app.command()(command)
app.add_typer(cases.app, name="cases")
app.add_typer(export.app, name="export")
app.add_typer(study.app, name="study")


@app.callback(invoke_without_command=True)
def open_default_window(context: typer.Context) -> None:
    """A research second reader for frozen sections. With no command, opens the application."""
    if context.invoked_subcommand is None:
        window.open_frames()


def main() -> None:
    """Run the command line. An anticipated error prints one message and exits with status 1."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # The code page of a Windows pipe cannot encode every name.
        sys.stdout.reconfigure(errors="backslashreplace")
    signal.signal(signal.SIGTERM, handle_termination)
    try:
        app(prog_name="frozenread")
    except Exception as error:
        if not (message := to_user_error(error)):
            raise
        typer.echo(message, err=True)
        sys.exit(1)
