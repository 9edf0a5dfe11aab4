"""What NIfTI and NRRD share: an array whose first axes are columns and rows, and whose last is frames."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from nnunetv2_swinmamba.errors import InputError
from nnunetv2_swinmamba.files.formats.frames import MAX_RUN_BYTES, check_size
from nnunetv2_swinmamba.files.geometry import Geometry, affine_of
from nnunetv2_swinmamba.files.spacing import Spacing, stated_length

_SLIVER = 3  # no picture is this many times narrower than both its other side and its number of frames


def picture_axes(sizes: Sequence[int]) -> list[int]:
    """The axes of columns, rows and frames, among at least three. Those of length 1 do not count."""
    long_axes = [axis for axis, length in enumerate(sizes) if length > 1]
    if len(long_axes) > 3:
        raise InputError(f"holds a series of volumes, {'×'.join(map(str, sizes))}, not a stack of pictures")
    if len(long_axes) < 2:
        return [0, 1, 2]
    if len(long_axes) == 2:
        return [*long_axes, sizes.index(1)]
    # An array from NumPy or MATLAB may have its frames on another axis.
    shortest, middle, longest = sorted(long_axes, key=lambda axis: sizes[axis])
    is_square = sizes[shortest] < sizes[middle] == sizes[longest]
    frame_axis = shortest if is_square or _SLIVER * sizes[shortest] <= sizes[middle] else long_axes[-1]
    return [*(axis for axis in long_axes if axis != frame_axis), frame_axis]


def volume_geometry(
    sizes: Sequence[int], pixel_bytes: int, sides: np.ndarray, steps: np.ndarray, corner: np.ndarray
) -> Geometry:
    """Check the limits, and describe the grid. Lengths are in millimetres, and NaN where unknown.

    Args:
        sizes: Each axis's length.
        pixel_bytes: What a pixel takes in memory.
        sides: The pixel's side along each axis.
        steps: (axes, 3): the step along each axis, in NIfTI's space.
        corner: The first pixel's place.
    """
    axes = picture_axes(sizes)
    columns, rows, frames = (sizes[axis] for axis in axes)
    check_size(rows, columns)
    if math.prod(sizes) * pixel_bytes > MAX_RUN_BYTES:
        raise InputError(f"is over the limit of {MAX_RUN_BYTES // 10**6} MB for one stack; save it in parts")
    across, down, onward = sides[axes]
    return Geometry(
        shape=(frames, rows, columns),
        spacing=Spacing.stated(down, across),
        frame_step=stated_length(onward),
        affine=affine_of(steps[axes], corner),
    )


def volume_frames(array: np.ndarray, sizes: Sequence[int]) -> Iterator[np.ndarray]:
    """The frames of an array whose colours, if any, follow the axes of `sizes`."""
    axes = picture_axes(sizes)[::-1]
    frames = np.moveaxis(array.reshape(*sizes, -1), axes, (0, 1, 2))
    return iter(frames.reshape(*frames.shape[:3], -1))
