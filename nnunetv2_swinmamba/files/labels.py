"""Reading the masks in a file of any number of frames."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from nnunetv2_swinmamba.files.alignment import aligned
from nnunetv2_swinmamba.files.classes import Classes, class_frames
from nnunetv2_swinmamba.files.formats import open_frames
from nnunetv2_swinmamba.files.geometry import Geometry
from nnunetv2_swinmamba.files.masks import mask_in


def read_label_frames(
    path: Path, classes: Classes | None = None, *, onto: Geometry | None = None, is_ours: bool = False
) -> Iterator[np.ndarray]:
    """Read a mask, or each mask of a stack.

    Args:
        path: The file.
        classes: For several, each one's value or colour in the file.
        onto: The picture's geometry, onto whose grid the masks are brought.
        is_ours: Whether `swinmamba predict` wrote it. It is then upright, and any stroke is vessel.

    Yields:
        (H, W) arrays: boolean, or the classes' numbers.

    Raises:
        InputError: It cannot be read, is no such mask, or does not lie over `onto`.
    """
    with open_frames(path) as frames:
        if classes:
            labels = class_frames(path, frames, classes)
        else:
            labels = (mask_in(frame, is_ours) for frame in frames.arrays)
        if onto:
            labels = aligned(labels, frames.geometry, replace(onto, orientation=1) if is_ours else onto)
        yield from labels
