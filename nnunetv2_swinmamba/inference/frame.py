"""Finding a picture within the margins, bars and lettering of an export."""

import math

import numpy as np
from PIL import Image
from scipy import ndimage

Box = tuple[slice, slice]

_SURVEY_SIDE = 400  # margins are found on a copy no larger than this; sizes below are in its pixels
_SAME_COLOUR = 3.5 / 255  # of the range: what JPEG does to a flat ground
_FLAT = 0.6 / 255  # a ground hardly varies at all, whereas even a smooth picture has noise
_LETTERING_SHARE = 0.12  # of the shorter side: what is narrower is lettering, or a scale
_LEAST_AREA_SHARE, _LEAST_BOX_FILLED = 0.05, 0.7  # a disc fills 0.79 of its box
_MOSTLY_PICTURE = 0.6  # share of a line that is not ground
_NEARLY = 0.6  # of the greatest step
_MOST_MARGINS = 3  # one within another, such as a white page around black bars


def survey(image: np.ndarray, side: int) -> tuple[np.ndarray, int]:
    """A float copy (channels, h, w) no larger than `side`, and how many times smaller it is."""
    shrink = math.ceil(max(image.shape[:2]) / side)
    if image.dtype == np.uint8:  # several times faster
        small = np.atleast_3d(np.asarray(Image.fromarray(image).reduce(shrink)))
        return np.ascontiguousarray(np.moveaxis(small, -1, 0), np.float32), shrink
    planes = np.moveaxis(np.atleast_3d(image), -1, 0)
    return np.stack(
        [np.asarray(Image.fromarray(plane).convert("F").reduce(shrink)) for plane in planes]
    ), shrink


def find_frame(image: np.ndarray) -> Box:
    """The rows and columns of the picture. They are all of the image if it has no margin of a flat colour."""
    small, shrink = survey(image, _SURVEY_SIDE)
    small /= np.ptp(small) or 1
    start, stop = np.zeros(2, int), np.array(small.shape[1:])
    for _ in range(_MOST_MARGINS):
        box = _within_margin(small[:, start[0] : stop[0], start[1] : stop[1]])
        if box is None:
            break
        start, stop = (
            start + np.array([span.start for span in box]),
            start + np.array([span.stop for span in box]),
        )
    rows, columns = (
        _sharpened(np.moveaxis(image, axis, 0), first * shrink, last * shrink, shrink)
        for axis, (first, last) in enumerate(zip(start, stop, strict=True))
    )
    return rows, columns


def _within_margin(picture: np.ndarray) -> Box | None:
    side = max(3, round(_LETTERING_SHARE * min(picture.shape[1:]))) | 1
    if min(picture.shape[1:]) < 3 * side:
        return None
    content = ~_ground(picture)
    thick = ndimage.minimum_filter(content, side, mode="constant", cval=False)
    pieces, count = ndimage.label(ndimage.maximum_filter(thick, side))
    if not count:
        return None
    areas = np.bincount(pieces.ravel())[1:]
    box = ndimage.find_objects(pieces)[areas.argmax()]
    # A piece among others of some size is only the textured part of a smooth picture.
    is_alone = areas.max() > _LEAST_BOX_FILLED * max(areas.sum(), pieces[box].size)
    box = _widened(box[0], content[:, box[1]].mean(1)), _widened(box[1], content[box[0]].mean(0))
    return box if is_alone and _LEAST_AREA_SHARE * pieces.size < pieces[box].size < pieces.size else None


def _widened(span: slice, shares: np.ndarray) -> slice:
    """Takes back the lines that are mostly picture, and were lost only to a few dark notches."""
    margins = np.flatnonzero(shares < _MOSTLY_PICTURE)
    return slice(
        int(margins[margins < span.start].max(initial=-1)) + 1,
        int(margins[margins >= span.stop].min(initial=len(shares))),
    )


def _ground(picture: np.ndarray) -> np.ndarray:
    """The stretches of flat colour that reach the border."""
    sides = picture[:, 0], picture[:, -1], picture[:, :, 0], picture[:, :, -1]
    ground = np.zeros(picture.shape[1:], bool)
    for side in sides:
        colour = np.median(side, 1)
        if (np.abs(side - colour[:, None]).max(0) <= _FLAT).mean() > 0.5:
            is_alike = np.abs(picture - colour[:, None, None]).max(0) <= _SAME_COLOUR
            # Two pixels across, since the dark specks of an OCT angiogram are as black as its bars.
            ground |= ndimage.binary_opening(is_alike, np.ones((2, 2)))
    pieces, _ = ndimage.label(ground)
    reaches_border = np.zeros(pieces.max() + 1, bool)
    reaches_border[pieces[[0, -1]]] = reaches_border[pieces[:, [0, -1]]] = True
    return ground & reaches_border[pieces]


def _sharpened(lines: np.ndarray, start: int, stop: int, shrink: int) -> slice:
    """Moves each cut edge inwards to the first great step, lest a sliver of margin pass for a vessel."""

    def step_within(edge: int, inwards: int) -> int:
        places = np.clip(edge + inwards * np.arange(-1, 2 * shrink + 2) - (inwards < 0), 0, len(lines) - 1)
        steps = np.abs(np.diff(lines[places].astype(np.float32), axis=0)).reshape(len(places) - 1, -1).mean(1)
        return edge + inwards * int((steps >= _NEARLY * steps.max()).argmax())

    return slice(
        step_within(start, 1) if start else 0, step_within(stop, -1) if stop < len(lines) else len(lines)
    )
