from pathlib import Path
from typing import Any

import click

from nnunetv2_swinmamba.cli.options import classes_option

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_Point = tuple[float, float]


def _point(context: click.Context, option: click.Parameter, text: str) -> _Point:
    try:
        row, column = map(float, text.split(","))
    except ValueError:
        raise click.BadParameter(f"Write a row and a column, as in 120,200, not {text!r}.") from None
    return row, column


@click.command()
@click.argument("mask", type=_FILE)
@click.option("--from", "start", required=True, metavar="ROW,COLUMN", callback=_point, help="The start.")
@click.option("--to", "end", required=True, metavar="ROW,COLUMN", callback=_point, help="The end.")
@click.option("-o", "--output", required=True, type=click.Path(file_okay=False, path_type=Path))
@click.option("--frame", type=click.IntRange(1), metavar="N", help="Of a stack or a run, counted from 1.")
@click.option("--image", type=_FILE, help="What the mask lies over.  [default: the one that predict read]")
@click.option("--pixel-size", type=float, metavar="MM", help="A pixel's side.  [default: the file's own]")
@classes_option
@click.option("--overwrite", is_flag=True, help="Replace an earlier profile in the output folder.")
def profile(
    start: _Point, end: _Point, output: Path, classes: str | None, overwrite: bool, **source: Any
) -> None:
    """Measure a vessel's diameter between two points, and its tightest place.

    Set the points on healthy stretches on either side of a narrowing; report.html shows the row and column
    under the pointer. Writes OUT/profile.csv, lesion.csv and profile.png. It does not detect stenoses.

    \b
      swinmamba profile out/masks/frame.png --from 120,200 --to 260,180 -o lesion
    """
    from nnunetv2_swinmamba.files.classes import parse_classes
    from nnunetv2_swinmamba.results.profile_plot import in_words
    from nnunetv2_swinmamba.results.profiling import read_scene, write_profile

    scene = read_scene(**source, classes=parse_classes(classes) if classes else None)
    found = scene.profile(start, end)
    write_profile(output, scene, found, overwrite)
    if scene.image is None:
        click.echo("The widths are the mask's alone. With --image, a narrowing's are truer.", err=True)
    click.echo(f"{in_words(found)} Check the way in {output / 'profile.png'}")
