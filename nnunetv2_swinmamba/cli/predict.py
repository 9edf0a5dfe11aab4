import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from nnunetv2_swinmamba.cli.options import checkpoint_option, device_option, fold_option, pixel_size_option
from nnunetv2_swinmamba.errors import InputError, raise_all
from nnunetv2_swinmamba.inference.options import Options


def _refuse_if_all_unreadable(inputs: tuple[Path, ...]) -> None:
    """Headers take no time to read, whereas torch and nnU-Net take seconds and a gigabyte to load."""
    from nnunetv2_swinmamba.files.archives import is_zip
    from nnunetv2_swinmamba.files.images import count_frames

    problems = []
    for path in inputs:
        if path.is_dir() or is_zip(path):
            return
        try:
            count_frames(path)
            return
        except InputError as error:
            problems.append(str(error))
    raise_all("Nothing was segmented:", problems)


@contextmanager
def _ending_in_order_when_terminated() -> Iterator[None]:
    """A cluster sends SIGTERM before it kills, which leaves time to complete the record."""
    if threading.current_thread() is not threading.main_thread():  # no other may handle signals
        yield
        return
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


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
@click.option(
    "--format",
    "file_format",
    type=click.Choice(["png", "nifti", "tiff"]),
    default="png",
    help="The last two write one stack of masks for each file, with its geometry.",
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
@click.option("--overwrite", is_flag=True, help="Replace earlier results of the same names.")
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
def predict(
    inputs: tuple[Path, ...],
    model: str,
    output: Path,
    pixel_size: float | None,
    num_parts: int,
    part_id: int,
    **options: Any,
) -> None:
    """Segment the vessels in images, folders or zips.

    Writes OUT/masks, OUT/overlays, OUT/images.csv and OUT/report.html.

    \b
      swinmamba predict photo.jpg -m fundus -o out
      swinmamba predict photos/ -m my-model -o out
    """
    if part_id >= num_parts:
        raise InputError(
            f"--part-id counts from 0, so it must be less than --num-parts, which is {num_parts}."
        )
    _refuse_if_all_unreadable(inputs)

    from nnunetv2_swinmamba.files.spacing import Spacing
    from nnunetv2_swinmamba.inference.batch import Wishes, predict_files
    from nnunetv2_swinmamba.inference.output_folder import Part
    from nnunetv2_swinmamba.inference.segmenter import Segmenter
    from nnunetv2_swinmamba.ops.memory import keep_freed_memory

    keep_freed_memory()
    wishes = Wishes(
        spacing=None if pixel_size is None else Spacing.given(pixel_size),
        part=Part(part_id, num_parts),
        **{name: options.pop(name) for name in Wishes._fields if name in options},
    )
    segmenter = Segmenter.load(model, progress=sys.stderr.isatty(), **options)
    click.echo(
        f"Using fold {', '.join(segmenter.model.networks)} of {segmenter.model.source} on {segmenter.device}."
    )
    with _ending_in_order_when_terminated():
        count = predict_files(segmenter, inputs, output, wishes)
    click.echo(f"Masks in {output / 'masks'}: {count}. To look through them, open {output / 'report.html'}")
