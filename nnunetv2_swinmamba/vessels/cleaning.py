"""Making a mask fit for thinning, or refusing it."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse import csgraph

from nnunetv2_swinmamba.errors import InputError

MAX_CALIBRE = 400  # pixels: the time for a skeleton grows with it
_SURVEY_STEP = 8  # pixels between those that are looked at for solid parts
_MOST_SPECKS = 1 / 30  # pieces and holes for each pixel
_SPECKS_ALWAYS_ALLOWED = 100
_LARGEST_PINHOLE = 0.25  # of the square of the mean calibre


class Runs(NamedTuple):
    """Stretches of set pixels along the rows, as places in the flattened mask."""

    starts: np.ndarray
    stops: np.ndarray
    pieces: np.ndarray  # the connected piece of each, counted from 0


def runs_of(mask: np.ndarray, diagonal: bool) -> Runs:
    """`ndimage.label` by runs, of which a mask has a hundred times fewer than pixels.

    A run may go on from the end of one row into the next.
    """
    width = mask.shape[1]
    starts, stops = np.flatnonzero(np.diff(mask.ravel(), prepend=False, append=False)).reshape(-1, 2).T
    first_below = np.searchsorted(stops, starts + width - diagonal, "right")
    counts = np.searchsorted(starts, stops + width + diagonal) - first_below
    touching = sparse.csr_array(
        (np.ones(counts.sum()), _ranges(first_below, counts), np.r_[0, counts.cumsum()]),
        shape=(len(starts), len(starts)),
    )
    return Runs(starts, stops, csgraph.connected_components(touching, directed=False)[1])


def _ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    return np.repeat(starts - lengths.cumsum() + lengths, lengths) + np.arange(lengths.sum())


def without_pinholes(mask: np.ndarray) -> np.ndarray:
    """A hole of a few pixels within a vessel would become a loop with two junctions.

    Raises:
        InputError: The mask is noise, or has a solid part.
    """
    padded = np.pad(mask, 1)
    ground = runs_of(~padded, diagonal=False)
    areas = np.bincount(ground.pieces, ground.stops - ground.starts)
    specks = len(areas) + runs_of(padded, diagonal=True).pieces.max(initial=-1) + 1
    if specks > max(_SPECKS_ALWAYS_ALLOWED, _MOST_SPECKS * mask.size):
        raise InputError(f"looks like noise, not vessels: it has {specks} pieces and holes")
    survey = mask[::_SURVEY_STEP, ::_SURVEY_STEP]
    solid = ndimage.minimum_filter(survey, MAX_CALIBRE // _SURVEY_STEP, mode="constant")
    if min(mask.shape) > MAX_CALIBRE and solid.any():
        raise InputError(f"has a solid part over {MAX_CALIBRE} pixels wide, which is no vessel")
    steps = np.count_nonzero(mask[1:] != mask[:-1]) + np.count_nonzero(mask[:, 1:] != mask[:, :-1])
    edge = steps * np.pi / 4  # the edges that a grid shows are 4 / π times as long as the vessel's own
    is_pinhole = areas <= _LARGEST_PINHOLE * (2 * np.count_nonzero(mask) / max(edge, 1)) ** 2
    is_pinhole[0] = False  # the ground around the vessels
    filled = is_pinhole[ground.pieces]
    padded.flat[_ranges(ground.starts[filled], (ground.stops - ground.starts)[filled])] = True
    return padded[1:-1, 1:-1]
