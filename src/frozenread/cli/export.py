"""`frozenread export` and `frozenread import-labels`: exports from the case store, and label import."""

from contextlib import closing
from datetime import date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from frozenread.cli.options import CancerClasses, NotAssessedClasses, NotCancerClasses
from frozenread.cli.output import print_table

if TYPE_CHECKING:
    from frozenread.cases.copies import CaseCopy

app = typer.Typer(help="Reports, masks, GeoJSON and tables from the case store.", no_args_is_help=True)


def _validate_output_path(path: Path | None) -> Path | None:
    from frozenread.cases.store.queries import Store

    if path:
        Store().check_outside(path)
    return path


def _make_output_option(help_text: str) -> Any:
    return typer.Option(help=help_text, dir_okay=False, callback=_validate_output_path)


_CASE_HELP = "An accession number, or an id from `frozenread cases list`."
CaseName = Annotated[str, typer.Argument(metavar="CASE", help=_CASE_HELP)]
OutFile = Annotated[Path, _make_output_option("The file to write.")]
OutDirectory = Annotated[Path, typer.Option(help="A new or empty folder.", file_okay=False)]
OptionalCsv = Annotated[Path | None, _make_output_option("Also save this as a CSV.")]
Day = Annotated[datetime | None, typer.Option(formats=["%Y-%m-%d"], help="By the day received, which is included.")]


@app.command()
def report(case: CaseName, out: OutFile) -> None:
    """A case's PDF report."""
    from frozenread.cases.report.content import write_report

    if warning := write_report(out, _load_case(case)):
        typer.echo(warning, err=True)


@app.command()
def frames(case: CaseName, out: OutDirectory) -> None:
    """A case's frames, with maps and reviewed labels as PNG, OME-TIFF and QuPath GeoJSON."""
    from frozenread.exports.case_files import export_frames

    export_frames(out, _load_case(case))


@app.command()
def readings(out: OutFile, case: Annotated[str | None, typer.Option(help=_CASE_HELP)] = None) -> None:
    """A CSV of every reading, of all cases or of one."""
    from frozenread.cases.store.queries import Store
    from frozenread.exports.tables import write_readings

    store = Store()
    write_readings(out, store, None if case is None else store.find(case).id)


@app.command()
def training_set(out: OutDirectory) -> None:
    """All reviewed labels as a data set for `frozenread train`, without identifiers."""
    from frozenread.cases.store.queries import Store
    from frozenread.exports.training_set import export_training_set

    typer.echo(export_training_set(out, Store()))


@app.command()
def quality(
    out: OptionalCsv = None,
    parts: Annotated[Path | None, _make_output_option("Save a CSV with a row for each part.")] = None,
    since: Day = None,
    until: Day = None,
) -> None:
    """Frozen-to-final concordance, deferrals, turnaround and the second reader's disagreements."""
    from frozenread.cases.store.queries import Store
    from frozenread.exports.quality_review import QualityReview

    review = QualityReview.from_store(Store(), since.date() if since else date.min, until.date() if until else date.max)
    print_table(review.compute_figures())
    if out:
        review.write_figures(out)
    if parts:
        review.write_parts(parts)


@app.command()
def agreement(out: OptionalCsv = None) -> None:
    """Kappa and F1 between the study readers who labelled frames in the window."""
    from frozenread.cases.store.queries import Store
    from frozenread.exports.reader_study import compute_store_agreement, write_agreement

    overall = compute_store_agreement(Store())
    print_table(overall.format_table())
    if out:
        write_agreement(out, overall)


def import_labels(
    file: Annotated[Path, typer.Argument(help="A mask, or GeoJSON from QuPath.")],
    case: CaseName,
    frame: Annotated[str, typer.Option(help="Its number in the report, such as 3, or 2.1 with several parts.")],
    reader: Annotated[str, typer.Option(help="A study reader's name; without one they are the pathologist's.")] = "",
    cancer: CancerClasses = None,
    not_cancer: NotCancerClasses = None,
    not_assessed: NotAssessedClasses = None,
) -> None:
    """Put labels from a file on a frame that has none."""
    from frozenread.cases.store.queries import Store
    from frozenread.labels.io.class_map import make_class_labels
    from frozenread.session import importer
    from frozenread.session.workspace import Workspace

    class_labels = make_class_labels(cancer, not_cancer, not_assessed)
    case_id = Store().find(case).id
    with closing(Workspace(resume=False)) as workspace:
        typer.echo(importer.import_labels(workspace, case_id, frame, file, reader, class_labels))


def _load_case(name: str) -> CaseCopy:
    from frozenread.cases.copies import CaseCopy
    from frozenread.cases.store.queries import Store

    store = Store()
    return CaseCopy.of(store.load(store.find(name).id))
