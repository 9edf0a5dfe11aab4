"""`swinmamba profile` and `profile`: one vessel in anyone's mask, with what `predict` recorded of its own."""

import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nnunetv2_swinmamba.errors import InputError
from nnunetv2_swinmamba.files.atomic import write_atomically
from nnunetv2_swinmamba.files.classes import Classes
from nnunetv2_swinmamba.files.formats import read_geometry
from nnunetv2_swinmamba.files.geometry import Geometry
from nnunetv2_swinmamba.files.images import Picture, as_image, count_frames, read_frames, to_channels
from nnunetv2_swinmamba.files.labels import read_label_frames
from nnunetv2_swinmamba.files.masks import as_mask
from nnunetv2_swinmamba.files.spacing import Spacing
from nnunetv2_swinmamba.files.spreadsheet import write_csv
from nnunetv2_swinmamba.results.layers import combined, layers_beside
from nnunetv2_swinmamba.results.lookup import RecordFinder
from nnunetv2_swinmamba.results.masks import read_file
from nnunetv2_swinmamba.results.pixel_sizes import spacing_of
from nnunetv2_swinmamba.results.profile_plot import plot_as_png
from nnunetv2_swinmamba.results.records import Frame, Record
from nnunetv2_swinmamba.vessels.lumen.profiles import LESION_COLUMNS, Point, Profile, profile_between
from nnunetv2_swinmamba.vessels.measurement import rounded

_COLUMNS = ("distance", "row", "column", "diameter", "reference")
_POINTS, _LESION, _PLOT = "profile.csv", "lesion.csv", "profile.png"


class Scene(NamedTuple):
    """One frame's mask, and what else is known of it."""

    mask: np.ndarray
    spacing: Spacing | None = None
    added: np.ndarray | None = None
    image: np.ndarray | None = None  # canonical

    def profile(self, start: Point, end: Point) -> Profile:
        grey = None if self.image is None else to_channels(self.image, 1)[0]
        return profile_between(self.mask, start, end, self.spacing, self.added, grey)


def profile(
    mask: Picture,
    start: Point,
    end: Point,
    *,
    image: Picture | None = None,
    frame: int | None = None,
    pixel_size: float | None = None,
) -> Profile:
    """Measure a vessel's diameter between two points, and its tightest place against a healthy taper.

    Args:
        mask: An (H, W) array, a Pillow image or a file. A file also gives its own pixel size and, within a
            folder of `swinmamba predict`, its image and the pixels that the connection step added.
        start: A row and a column, on a healthy stretch on one side of the narrowing.
        end: Likewise, on the other side.
        image: The picture that the mask lies over. It makes a narrowing's diameters truer.
        frame: Which frame to take from a file that holds several, counted from 1.
        pixel_size: In millimetres. Without one, lengths are in pixels.

    Returns:
        The arrays `distance`, `row`, `column`, `diameter` and `reference`, and the dictionary `lesion`.

    Raises:
        InputError: A point is off the vessel, the two are not connected, or a file cannot be used.

    Example:
        >>> profile("out/masks/frame.png", (120, 200), (260, 180)).lesion["stenosis"]
    """
    return read_scene(mask, image, frame, pixel_size).profile(start, end)


def read_scene(
    mask: Picture,
    image: Picture | None,
    frame: int | None,
    pixel_size: float | None,
    classes: Classes | None = None,
) -> Scene:
    """The arguments are those of `profile`. Every one of the `classes` is vessel."""
    if isinstance(mask, str | os.PathLike):
        scene = _read_mask(Path(mask), frame, classes)
    else:
        scene = Scene(as_mask(mask))
    spacing = scene.spacing
    if isinstance(image, str | os.PathLike):
        path = Path(image)
        image = _nth(read_frames(path), _index_of(frame, count_frames(path), path))
        spacing = spacing or read_geometry(path).spacing
    pixels = scene.image if image is None else as_image(image)
    if pixels is not None and pixels.shape[:2] != scene.mask.shape:
        raise InputError(f"The image has the shape {pixels.shape[:2]}, but the mask {scene.mask.shape}.")
    spacing = Geometry((1, 1, 1), spacing).with_pixel_size(pixel_size).spacing
    return scene._replace(image=pixels, spacing=spacing)


def _read_mask(path: Path, frame: int | None, classes: Classes | None) -> Scene:
    if record := RecordFinder()(path):
        index = _index_of(frame, len(record.frames), path)
        labels = _nth(read_file(path, record), index)
        facts = record.frames[index]
        labels, anatomy = combined(facts, labels, layers_beside(path, facts))
        spacing = record.spacing
        with suppress(InputError):  # without a disc, the profile's one unit is the file's
            spacing = spacing_of(record, anatomy.disc, facts.field_mask())
        return Scene(labels > 0, spacing, facts.added_within(labels), _source_of(record, facts))
    geometry = read_geometry(path)
    labels = _nth(read_label_frames(path, classes), _index_of(frame, geometry.shape[0], path))
    return Scene(labels > 0, geometry.spacing)


def _index_of(frame: int | None, count: int, path: Path) -> int:
    """A lone mask may be from any frame of a run, so a number says nothing about it."""
    if count == 1:
        return 0
    if frame is None or not 1 <= frame <= count:
        raise InputError(f"{path} holds {count} frames. Choose one from 1 to {count} with --frame.")
    return frame - 1


def _nth(frames: Iterator[np.ndarray], index: int) -> np.ndarray:
    if (frame := next(islice(frames, index, None), None)) is None:
        raise InputError(f"Frame {index + 1} is missing from its file.")
    return frame


def _source_of(record: Record, frame: Frame) -> np.ndarray | None:
    """The very image that the mask was found in, if it is still where it was."""
    with suppress(InputError):
        for image in read_frames(record.source):
            if record.run and record.run.digest_of(image) == frame.image_digest:
                return image
    return None


def write_profile(folder: Path, scene: Scene, found: Profile, overwrite: bool) -> None:
    """Writes the two tables and the plot."""
    for name in (_POINTS, _LESION, _PLOT):
        if (folder / name).exists() and not overwrite:
            raise InputError(f"{folder / name} exists. Choose another folder, or add --overwrite.")
    points = np.column_stack([getattr(found, column) for column in _COLUMNS])
    rows = (
        {column: rounded(value) for column, value in zip(_COLUMNS, point, strict=True) if np.isfinite(value)}
        for point in points
    )
    write_atomically(folder / _PLOT, plot_as_png(scene.mask if scene.image is None else scene.image, found))
    write_csv(folder / _POINTS, rows, _COLUMNS)
    write_csv(folder / _LESION, [found.lesion], LESION_COLUMNS)
