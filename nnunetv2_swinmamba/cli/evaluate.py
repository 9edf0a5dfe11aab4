from contextlib import ExitStack
from pathlib import Path

import click

from nnunetv2_swinmamba.cli.options import classes_option, groups_option

_SOURCE = click.Path(exists=True, path_type=Path)


@click.command()
@click.argument("predictions", type=_SOURCE)
@click.argument("references", type=_SOURCE)
@click.option("--json", "json_file", type=click.Path(dir_okay=False, path_type=Path), help="Save the scores.")
@click.option(
    "--report",
    type=click.Path(file_okay=False, path_type=Path),
    help="Write report.html with a picture of each case, and the scores as CSV and JSON.",
)
@click.option("--images", type=_SOURCE, help="The images, to show under the report's pictures.")
@click.option(
    "--field-of-view", type=_SOURCE, help="Score only inside this mask: one file, or one for each case."
)
@click.option("--compare", type=_SOURCE, help="Other predictions of the same cases, for a paired difference.")
@groups_option
@classes_option
def evaluate(
    predictions: Path,
    references: Path,
    json_file: Path | None,
    report: Path | None,
    images: Path | None,
    field_of_view: Path | None,
    compare: Path | None,
    groups: str | None,
    classes: str | None,
) -> None:
    """Score vessel masks by Dice, clDice, reach and others.

    PREDICTIONS and REFERENCES are folders, zips or single files, paired by name. If REFERENCES is a
    converted data set's labelsTr, its images and groups are used without being named.

    \b
    Examples:
      swinmamba evaluate predicted labels --json scores.json
      swinmamba evaluate predicted labels --images photos --report report
      swinmamba evaluate new labels --compare old --groups 'Image_(\\d+)'
    """
    from nnunetv2_swinmamba.evaluation.report import (
        REPORT_FILES,
        refuse_to_overwrite,
        write_report,
        write_scores,
    )
    from nnunetv2_swinmamba.evaluation.scoring import PartlyScoredError, evaluate_folders
    from nnunetv2_swinmamba.files.archives import unpacked

    outputs = ([json_file] if json_file else []) + [report / name for name in REPORT_FILES if report]
    refuse_to_overwrite(outputs, filter(None, (predictions, references, images, field_of_view, compare)))
    with ExitStack() as stack:

        def opened(source: Path) -> Path:
            return stack.enter_context(unpacked(source))

        unfinished = None
        try:
            evaluation = evaluate_folders(
                opened(predictions),
                opened(references),
                compare=compare and opened(compare),
                field_of_view=field_of_view and opened(field_of_view),
                images=images and opened(images),
                groups=groups,
                classes=classes,
            )
        except PartlyScoredError as error:
            evaluation, unfinished = error.evaluation, error
        click.echo(click.format_filename(evaluation.table()))
        if json_file:
            write_scores(evaluation, json_file)
        if report:
            title = f"{_short(predictions)} against {_short(references)}"
            title += f", compared with {_short(compare)}" if compare else ""
            click.echo(f"Report: {write_report(evaluation, report, title)}")
        if unfinished:
            raise unfinished


def _short(path: Path) -> str:
    """Enough to tell fold_0/validation from fold_1/validation."""
    return "/".join(path.parts[-2:]) or path.absolute().name
