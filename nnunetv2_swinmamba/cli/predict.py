import gc
import sys
from dataclasses import fields
from pathlib import Path
from typing import Any

import click

from nnunetv2_swinmamba.cli.options import (
    checkpoint_option,
    device_option,
    fold_option,
    pixel_size_option,
    scan_size_option,
)
from nnunetv2_swinmamba.errors import InputError
from nnunetv2_swinmamba.inference.options import Options


@click.command()
@click.argument(
    "inputs", nargs=-1, required=True, type=click.Path(exists=True, readable=False, path_type=Path)
)
@click.option(
    "-m",
    "--model",
    required=True,
    help="fundus, octa, coronary, an nnU-Net results folder or an exported folder.",
)
@click.option("-o", "--output", required=True, type=click.Path(file_okay=False, path_type=Path))
@click.option("--measure", is_flag=True, help="Also measure calibre, tortuosity and branching.")
@pixel_size_option
@scan_size_option
@click.option(
    "--format",
    "file_format",
    type=click.Choice(["png", "nifti", "tiff"]),
    default="png",
    help="The last two write one stack of masks for each file, with its geometry.",
)
@click.option(
    "--overlays",
    type=click.Choice(["small", "full", "none"]),
    help="With none, no file shows the images, or any lettering in them.  [default: as before, or small]",
)
@click.option("--force", is_flag=True, help="Also segment pictures that look like another kind.")
@fold_option
@checkpoint_option
@device_option
@click.option("--probabilities", is_flag=True, help="Also write vessel probabilities, as 16-bit PNG.")
@click.option("--windows", is_flag=True, help="Also draw the learned serpentine windows over each image.")
@click.option(
    "--tile-step",
    type=float,
    help="Use nnU-Net's slower sliding window, with this step as a share of a tile's side.",
)
@click.option(
    "--mirror/--no-mirror", default=Options.mirror, help="Average over four mirror images, in that window."
)
@click.option(
    "--connect/--no-connect", default=Options.connect, help="Join fragments and drop stray islands."
)
@click.option(
    "--field-diameter", type=float, help="For a crop of a fundus photograph: the whole field's, in pixels."
)
@click.option(
    "--overwrite", is_flag=True, help="Replace earlier results of the same names, even edited masks."
)
@click.option(
    "--num-parts",
    "-num_parts",
    type=click.IntRange(min=1),
    default=1,
    help="Share the inputs among this many jobs.",
)
@click.option(
    "--part-id", "-part_id", type=click.IntRange(min=0), default=0, help="This job's share, counted from 0."
)
def predict(inputs: tuple[Path, ...], model: str, output: Path, **options: Any) -> None:
    """Segment the vessels in images, folders or zips.

    Writes OUT/masks, OUT/overlays, OUT/images.csv and OUT/report.html, and what else the model finds:
    OUT/artery_vein, OUT/disc or OUT/avascular_zone. Run again, it goes on where it stopped, and keeps and
    measures the masks that you have edited.

    \b
      swinmamba predict photo.jpg -m fundus -o out
      swinmamba predict photos/ -m my-model -o out
    """
    if options["part_id"] >= options["num_parts"]:
        raise InputError("--part-id counts from 0, so it must be less than --num-parts.")

    gc.disable()  # the collector would search torch's objects again and again, in a sixth of a short run
    from nnunetv2_swinmamba.inference.segmenter import Segmenter
    from nnunetv2_swinmamba.ops.memory import keep_freed_memory
    from nnunetv2_swinmamba.workflows.predicting import Request, predict_files

    gc.freeze()
    gc.enable()
    keep_freed_memory()
    request = Request(**{field.name: options.pop(field.name) for field in fields(Request)})
    segmenter = Segmenter.load(model, progress=sys.stderr.isatty(), **options)
    click.echo(f"Segmenting with {segmenter.model.title} on {segmenter.device}.")
    count = predict_files(segmenter, inputs, output, request)
    click.echo(f"Masks in {output / 'masks'}: {count}. To look through them, open {output / 'report.html'}")
