"""Changes to a stored case without a window, such as importing labels."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from frozenread.cases.image import PATHOLOGIST
from frozenread.cases.open_case import OpenCase
from frozenread.errors import FrozenReadError
from frozenread.exports.reader_study import normalize_reader_name
from frozenread.labels.io.files import read_class_map
from frozenread.session.workspace import Workspace


@contextmanager
def edit_stored_case(workspace: Workspace, fetched: OpenCase) -> Iterator[OpenCase]:
    """Keep `fetched`, a result of `Workspace.fetch_case`, open in `workspace` so that changes to it are saved."""
    was_open = any(open_case.id == fetched.id for open_case in workspace.open_cases)
    open_case = workspace.show_case(fetched, show=False)
    try:
        yield open_case
    finally:
        if not was_open:
            workspace.close_case(open_case)


def import_labels(
    workspace: Workspace,
    case_id: str,
    frame: str,
    path: Path,
    reader: str = PATHOLOGIST,
    meanings: Mapping[str, int] | None = None,
) -> str:
    """Import the labels at `path` and return a summary of what was imported and skipped.

    `frame` is a number as the report gives it. Existing labels are never replaced, since a command has no undo.
    """
    with edit_stored_case(workspace, workspace.fetch_case(case_id)) as open_case:
        fields = dict(open_case.case.number_fields(open_case.fields))
        if frame not in fields:
            raise FrozenReadError(f"That case has no frame {frame}; its frames are: {', '.join(fields) or 'none'}.")
        field = fields[frame]
        annotation = field.get_annotation(reader and normalize_reader_name(reader))
        if annotation.take_snapshot().labels:
            raise FrozenReadError(f"Frame {frame} has labels already; replace them in the window, which can undo it.")
        class_map = read_class_map(path, field.shape, meanings)
        annotation.set_labels(class_map.to_labels(), map_on_screen=False)
        return class_map.format_summary()
