"""`frozenread cases`: list and search the store, show a history, back up and restore."""

from pathlib import Path
from typing import Annotated

import typer

from frozenread.cli.export import CaseName
from frozenread.cli.output import print_table

app = typer.Typer(help="List, search, check, back up and restore the case store.", no_args_is_help=True)


@app.command("list")
def list_cases(
    words: Annotated[list[str] | None, typer.Argument(help="Only cases that hold every one of these.")] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Only the newest so many.")] = None,
) -> None:
    """The cases, newest first."""
    from frozenread.cases.listing import CASE_HEADING, format_case_row
    from frozenread.cases.store.catalog import SHORT_ID_LENGTH
    from frozenread.cases.store.queries import Store

    errors: list[Exception] = []
    cases = Store().search_cases(" ".join(words or ()), limit, on_damage=errors.append)
    print_table([["Id", *CASE_HEADING], *([case.id[:SHORT_ID_LENGTH], *format_case_row(case)] for case in cases)])
    if errors:
        raise errors[0]


@app.command()
def history(case: CaseName) -> None:
    """Who changed what in a case."""
    from frozenread.cases.listing import HISTORY_HEADING, format_history_rows
    from frozenread.cases.store.queries import Store

    store = Store()
    print_table([HISTORY_HEADING, *format_history_rows(store.load_history(store.find(case).id))])


@app.command("deleted")
def list_deletions() -> None:
    """Who deleted a case and when, newest first."""
    from frozenread.cases.listing import HISTORY_HEADING, format_history_rows
    from frozenread.cases.store.queries import Store

    store = Store()
    print_table([HISTORY_HEADING, *(row for entry in store.list_deletions() for row in format_history_rows([entry]))])


@app.command("check")
def check_store() -> None:
    """Verify every checksum in the store, and name any damaged cases."""
    from frozenread.cases.store.queries import Store

    store = Store()
    store.verify_integrity()
    typer.echo(f"No damage found in {store.path}.")


@app.command()
def where() -> None:
    """The store's file; FROZENREAD_STORE names another folder for it."""
    from frozenread.cases.store.queries import Store

    typer.echo(Store().path)


@app.command()
def backup(file: Annotated[Path, typer.Argument(help="The file to write.", dir_okay=False)]) -> None:
    """Copy all cases to one file. Windows may stay open."""
    from frozenread.cases.store.backup import back_up_store
    from frozenread.cases.store.queries import Store

    back_up_store(Store(), file)
    typer.echo(f"Saved {file}.")


@app.command("restore")
def restore_backup(file: Annotated[Path, typer.Argument(help="A backup.")]) -> None:
    """Add the backup's cases that the store lacks. Nothing is overwritten."""
    from frozenread.cases.store.backup import restore_backup
    from frozenread.cases.store.queries import Store

    typer.echo(restore_backup(Store(), file))
