"""Each compiled loop and short cut against the plain way."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, sparse
from skimage.morphology import skeletonize

from nnunetv2_swinmamba.vessels import kernels
from nnunetv2_swinmamba.vessels.centre_line import gaussian, median
from nnunetv2_swinmamba.vessels.cleaning import runs_of
from nnunetv2_swinmamba.vessels.skeleton import thinned

generators = st.builds(np.random.default_rng, st.integers(0, 10_000))


def blobs(rng):
    mask = ndimage.gaussian_filter(rng.normal(size=(60, 75)), rng.uniform(0.3, 4)) > 0
    return mask.astype(np.uint8)


def line(rng):
    return 30 + rng.normal(0.3, 1, (rng.integers(13, 50), 2)).cumsum(0)


def plain_distances_to_edge(mask, starts, directions, reach):
    steps = np.arange(kernels.RAY_STEP / 2, reach + 1, kernels.RAY_STEP)
    places = starts.T[..., None] + directions.T[..., None] * steps
    values = ndimage.map_coordinates(mask, places, np.float32, order=1, mode="nearest")
    falling = np.minimum.accumulate(values, -1)
    has_left = np.logical_or.accumulate((falling < 0.5) & (values > falling), -1)
    return np.where(falling[:, -1] < 0.5, kernels.RAY_STEP * (values * ~has_left).sum(-1), np.nan)


@given(generators)
def test_thinning_is_lees_and_radii_are_the_distance_transforms(rng):
    mask = blobs(rng)
    points = thinned(mask)
    assert np.array_equal(points, np.argwhere(skeletonize(mask, method="lee")))
    distances = ndimage.distance_transform_edt(np.pad(mask, 1))[1:-1, 1:-1]
    assert kernels.distances_to_ground(mask, points) == pytest.approx(distances[tuple(points.T)])


@given(generators, st.booleans())
def test_runs_give_the_labelled_pieces(rng, diagonal):
    mask = np.pad(blobs(rng) > 0, 1)
    mask = mask if diagonal else ~mask
    pieces = np.zeros(mask.shape, int)
    for start, stop, piece in zip(*runs_of(mask, diagonal), strict=True):
        pieces.flat[start:stop] = piece + 1
    assert np.array_equal(pieces, ndimage.label(mask, np.ones((3, 3)) if diagonal else None)[0])


def test_each_path_between_nodes_is_walked_once():
    paths = [[0, 1, 2, 3], [3, 4], [3, 5, 6, 3]]
    one_way = sparse.csr_array(
        (np.ones(7), np.transpose([link for p in paths for link in pairwise(p)])), (7, 7)
    )
    links = (one_way + one_way.T).tocsr()
    pixels, ends = kernels.walk(links.indptr, links.indices, np.diff(links.indptr) != 2)
    assert [path.tolist() for path in np.split(pixels, ends[:-1])] == paths


@given(generators)
def test_points_are_centred_by_interpolated_rays(rng):
    mask, points = blobs(rng), line(rng)
    normals = np.gradient(points, axis=0)[:, ::-1] * [1, -1]
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    one, other = (plain_distances_to_edge(mask, points, sign * normals, 7.3) for sign in (1, -1))
    moved, widths = kernels.centred(mask, points, 7.3)
    np.testing.assert_allclose(widths, np.where(one + other > 0, one + other, np.nan), atol=1e-4)
    np.testing.assert_allclose(moved, points + np.nan_to_num(one - other)[:, None] / 2 * normals, atol=1e-4)


@given(generators)
def test_lines_are_spaced_and_blurred_as_by_numpy(rng):
    points = line(rng)
    along = np.r_[0, np.linalg.norm(np.diff(points, axis=0), axis=1).cumsum()]
    places = np.linspace(0, along[-1], round(along[-1]) + 1)
    np.testing.assert_allclose(kernels.distances_along(points), along)
    np.testing.assert_allclose(
        kernels.evenly_spaced(points).T, [np.interp(places, along, x) for x in points.T]
    )
    expected = [
        np.convolve(np.pad(x, 12, "reflect", reflect_type="odd"), gaussian(4), "valid") for x in points.T
    ]
    np.testing.assert_allclose(kernels.blurred(points, gaussian(4)).T, expected)
    assert median(along) == np.median(along)


def test_only_turns_beyond_the_least_end_a_bend():
    headings = np.array([0, 1, 3, 2.5, 4, 1, 0, 0.5, -1, 2.0])
    assert kernels.bend_limits(headings, 0.9).tolist() == [0, 4, 8, 10]
