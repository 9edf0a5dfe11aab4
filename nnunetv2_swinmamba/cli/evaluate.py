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
    json_file: Path | None, report: Path | None, groups: str | None, classes: str | None, **sources: Path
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
    from nnunetv2_swinmamba.evaluation.report import REPORT_FILES, refuse_to_overwrite, write_report
    from nnunetv2_swinmamba.evaluation.scoring import evaluate_folders
    from nnunetv2_swinmamba.files.archives import unpacked
    from nnunetv2_swinmamba.files.json_files import write_json

    given = {name: source for name, source in sources.items() if source}
    outputs = ([json_file] if json_file else []) + [report / name for name in REPORT_FILES if report]
    refuse_to_overwrite(outputs, given.values())
    with ExitStack() as stack:
        opened = {name: stack.enter_context(unpacked(source)) for name, source in given.items()}
        evaluation = evaluate_folders(**opened, groups=groups, classes=classes)
        click.echo(click.format_filename(evaluation.table()))
        if json_file:
            refuse_to_overwrite([json_file], evaluation.input_files)
            write_json(json_file, evaluation.as_json())
        if report:
            title = f"{_short(given['predictions'])} against {_short(given['references'])}"
            title += f", compared with {_short(given['compare'])}" if "compare" in given else ""
            click.echo(f"Report: {write_report(evaluation, report, title)}")


def _short(path: Path) -> str:
    """Enough to tell fold_0/validation from fold_1/validation."""
    return "/".join(path.parts[-2:]) or path.absolute().name
