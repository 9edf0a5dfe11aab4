from pathlib import Path
from typing import Any

import click

from nnunetv2_swinmamba.cli.options import classes_option, pixel_size_option, region_option, scan_size_option


@click.command()
@click.argument("masks", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("-o", "--output", required=True, type=click.Path(file_okay=False, path_type=Path))
@pixel_size_option
@scan_size_option
@click.option(
    "--field-of-view",
    type=click.Path(exists=True, path_type=Path),
    help="Measure only inside this mask: one file, or one for each mask.",
)
@classes_option
@region_option
def measure(masks: tuple[Path, ...], output: Path, classes: str | None, **options: Any) -> None:
    """Measure calibre, tortuosity and branching in vessel masks.

    MASKS are files, folders, zips, or output folders of `swinmamba predict`. Beside a folder masks/, those
    named artery_vein/, disc/ and avascular_zone/ are read too. Writes OUT/images.csv, segments.csv,
    junctions.csv and report.html.

    \b
      swinmamba measure masks/ -o measured --pixel-size 0.0065
    """
    from nnunetv2_swinmamba.files.classes import parse_classes
    from nnunetv2_swinmamba.results.measuring import Request, measure_files

    count = measure_files(
        masks, output, Request(classes=parse_classes(classes) if classes else None, **options)
    )
    click.echo(f"Masks measured in {output / 'images.csv'}: {count}")
