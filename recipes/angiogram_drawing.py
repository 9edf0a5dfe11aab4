"""Draws into angiograms what ARCADE does not label: fine branches, narrowings of known size, and devices.

X-rays fade exponentially, so all that is drawn is a thickness that darkens the frame by a factor.
Lengths are in pixels of a frame that is 512 wide, and each pair of numbers is the range of a draw.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from angiogram_labels import VESSEL
from numpy.random import Generator
from PIL import Image
from scipy import ndimage
from scipy.spatial import KDTree
from skimage.morphology import skeletonize

_STEP = 0.5  # between a tube's points
_SUBPIXELS = 2
_BLUR = (0.5, 1.3)
_WIDEST_VESSEL = 29
_OPACITY_LIMITS = (0.012, 0.07)  # of a pixel of contrast, in the frames' own vessels
_THINNEST_RADIUS = 0.9
_FAINTEST = 1.5  # a vessel ends where it is this deep, over the noise's standard deviation
_BRANCHES, _BRANCH_RADIUS = (2, 7), (1.3, 3.5)
_ROOT_RADIUS = (2.2, 9.0)
_LENGTH_IN_RADII, _RADII_BETWEEN_BRANCHES = (50, 100), 22
_BRANCH_ANGLE, _BRANCH_SHARE = (0.4, 1.3), (0.35, 0.85)
_STENOSIS, _LESION_LENGTH_IN_RADII = (0.25, 0.85), (3, 14)
_LEAST_NARROWED_RADIUS, _NARROWED_TUBES = 2.5, 0.6
_CATHETER_RADIUS, _CATHETER_WALL = (2.5, 5.5), 1.2
_WIRE_RADIUS, _WIRE_OPACITY = (0.5, 1.3), (0.06, 0.4)


class Tube(NamedTuple):
    points: np.ndarray  # (n, 2): rows and columns
    radii: np.ndarray  # (n,)


class Exposure(NamedTuple):
    """How a frame shows its own vessels."""

    opacity: float  # the logarithm of the darkening by one pixel of contrast
    thinnest: float  # the radius of the finest vessel that stands out from the noise


def exposure_of(image: np.ndarray, vessels: np.ndarray) -> Exposure:
    logarithm = np.log1p(image, dtype=np.float32)
    smooth = ndimage.gaussian_filter(logarithm, 1.5)
    line, radii = _centre_line(vessels)
    depths = ndimage.black_tophat(smooth, _WIDEST_VESSEL)[tuple(line.T)]
    opacity = float(np.clip(depths.sum() / (2 * radii.sum()), *_OPACITY_LIMITS))
    noise = float(np.std((logarithm - smooth)[ndimage.maximum_filter(vessels, _WIDEST_VESSEL) & ~vessels]))
    return Exposure(opacity, max(_THINNEST_RADIUS, _FAINTEST * noise / (2 * opacity)))


def with_narrowings(
    image: np.ndarray, labels: np.ndarray, count: int, rng: Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Narrows the frame's own vessels at random places."""
    image, labels = image.copy(), labels.copy()
    line, radii = _centre_line(labels == VESSEL)
    weights = radii * (radii > _LEAST_NARROWED_RADIUS)
    for place in rng.choice(len(line), count, p=weights / weights.sum()) if weights.any() else ():
        reach = round(radii[place] * _LESION_LENGTH_IN_RADII[1] / 2) + _WIDEST_VESSEL // 2
        corner = np.maximum(line[place] - reach, 0)
        window = tuple(map(slice, corner, line[place] + reach))
        image[window], labels[window] = _squeezed(
            image[window], labels[window], line[place] - corner, radii[place], rng
        )
    return image, labels


def _squeezed(
    image: np.ndarray, labels: np.ndarray, middle: np.ndarray, radius: float, rng: Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Squeezes the vessels near `middle` towards their centre lines, in width and in depth alike."""
    vessels = labels == VESSEL
    is_line = skeletonize(vessels)
    nearest = ndimage.distance_transform_edt(~is_line, return_distances=False, return_indices=True)
    remaining = _lesion(np.hypot(*(nearest - middle[:, None, None])), radius, rng)
    around = ndimage.binary_dilation(vessels, iterations=3)
    smooth = ndimage.gaussian_filter(np.log1p(image, dtype=np.float32), 0.8)
    beside = (~around).astype(np.float32)
    background = ndimage.gaussian_filter(smooth * beside, 5) / (ndimage.gaussian_filter(beside, 5) + 1e-9)
    depth = (background - smooth) * around

    changed = around & (remaining < 1)
    axis = nearest[:, changed]
    sources = axis + (np.nonzero(changed) - axis) / remaining[changed]
    # What lies beyond the vessel's own edge would bring a neighbour along.
    is_own = np.hypot(*(sources - axis)) < ndimage.distance_transform_edt(around)[tuple(axis)] + 1
    squeezed = depth.copy()
    squeezed[changed] = ndimage.map_coordinates(depth, sources, order=1) * remaining[changed] * is_own
    # Squeezing also sharpened the edges, which no device can.
    squeezed += (ndimage.gaussian_filter(squeezed, 1) - squeezed) * np.sqrt(1 - remaining**2)
    narrowed = vessels.copy()
    narrowed[changed] = (ndimage.map_coordinates(vessels * 1.0, sources, order=1) > 0.5) & is_own
    labels = np.where(narrowed | is_line, VESSEL, labels * ~vessels).astype(np.uint8)
    # Smoothing took some grain for depth, and removing that depth would leave the place too clean.
    grain = np.roll((smooth - ndimage.gaussian_filter(smooth, 3)) * beside, rng.integers(30, 90, 2), (0, 1))
    return _darkened(image, squeezed - depth + grain * changed * (1 - remaining)), labels


def with_branches(
    image: np.ndarray, labels: np.ndarray, exposure: Exposure, rng: Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Fine and faint branches grow out of the frame's own vessels."""
    line, radii = _centre_line(labels == VESSEL)
    tubes: list[Tube] = []
    for place in rng.choice(len(line), rng.integers(*_BRANCHES), p=radii / radii.sum()):
        radius = min(rng.uniform(*_BRANCH_RADIUS), radii[place])
        tubes += _tree(line[place], rng.uniform(0, 2 * np.pi), radius, exposure.thinnest, rng)
    return _with_vessels(image, labels, tubes, exposure.opacity * rng.uniform(0.7, 1.3), rng)


def with_tree(empty: np.ndarray, exposure: Exposure, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
    """A whole tree, often a thin one, with the catheter that fills it."""
    ostium = rng.uniform(0.15, 0.5, 2) * empty.shape
    inwards = np.arctan2(*(np.divide(empty.shape, 2) - ostium)) + rng.normal(0, 0.5)
    radius = np.exp(rng.uniform(*np.log(_ROOT_RADIUS)))
    opacity = exposure.opacity * rng.uniform(0.8, 1.5)
    tubes = list(_tree(ostium, inwards, radius, exposure.thinnest, rng))
    image, labels = _with_vessels(empty, np.zeros_like(empty), tubes, opacity, rng)
    return _darkened(image, _catheter(empty.shape, ostium, inwards + np.pi, opacity, rng)), labels


def with_devices(image: np.ndarray, labels: np.ndarray, exposure: Exposure, rng: Generator) -> np.ndarray:
    """Catheters, wires and the loops that close a breastbone. A vessel behind one is still a vessel."""
    depth = np.zeros(image.shape, np.float32)
    if rng.random() < 0.6:
        tip = rng.uniform(0, image.shape)
        if labels.any() and rng.random() < 0.5:
            line, radii = _centre_line(labels == VESSEL)
            tip = line[radii.argmax()]
        depth += _catheter(image.shape, tip, rng.uniform(0, 2 * np.pi), exposure.opacity, rng)
    wires = [_lead(image.shape, rng) for _ in range(rng.integers(0, 3))]
    if rng.random() < 0.35:
        wires += _sutures(image.shape, rng)
    if wires:
        radius = rng.uniform(*_WIRE_RADIUS)
        thickness = _thickness([Tube(points, np.full(len(points), radius)) for points in wires], image.shape)
        depth += _as_imaged(thickness, rng) * rng.uniform(*_WIRE_OPACITY)
    return _darkened(image, depth)


def subtracted(image: np.ndarray, empty: np.ndarray, rng: Generator) -> np.ndarray:
    """The frame as digital subtraction shows it: the vessels and the noise, on a flat grey."""
    background = ndimage.gaussian_filter(empty.astype(np.float32), 2.5)
    return (150 + rng.uniform(1, 2.5) * (image - background)).round().clip(0, 255).astype(np.uint8)


def _centre_line(vessels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Its points (n, 2), and the radius at each."""
    line = np.argwhere(skeletonize(vessels))
    return line, KDTree(np.argwhere(ndimage.binary_dilation(vessels) & ~vessels)).query(line)[0] - 0.3


def _darkened(image: np.ndarray, depth: np.ndarray) -> np.ndarray:
    """The grain keeps its strength, or a smooth look would give the drawing away."""
    smooth = ndimage.gaussian_filter(image.astype(np.float32), 1.5)
    return (image + smooth * np.expm1(-depth)).round().clip(0, 255).astype(np.uint8)


def _lesion(along: np.ndarray, radius: float, rng: Generator) -> np.ndarray:
    """The share of the diameter that remains, at these distances from a lesion's middle."""
    phase = np.abs(along) / (radius * rng.uniform(*_LESION_LENGTH_IN_RADII) / 2)
    bump = (1 + np.cos(np.pi * np.minimum(phase, 1) ** rng.uniform(1, 3))) / 2
    return 1 - rng.uniform(*_STENOSIS) * bump


def _wander(count: int, reach: float, rng: Generator) -> np.ndarray:
    """Noise of about unit size along a tube, which changes over `reach` pixels."""
    knots = np.arange(count) * _STEP / reach
    return ndimage.map_coordinates(rng.normal(size=int(knots[-1]) + 2), [knots], order=3, mode="nearest")


def _path(start: np.ndarray, headings: np.ndarray) -> np.ndarray:
    return start + _STEP * np.stack([np.sin(headings), np.cos(headings)], 1).cumsum(0)


def _tree(
    start: np.ndarray, heading: float, radius: float, thinnest: float, rng: Generator
) -> Iterator[Tube]:
    if radius <= thinnest:
        return
    length = min(radius * rng.uniform(*_LENGTH_IN_RADII), 520)
    count = round(length / _STEP)
    share = np.linspace(0, 1, count)
    headings = heading + rng.normal(0, 0.9) * share + 0.35 * _wander(count, 40 + 8 * radius, rng)
    headings += rng.uniform(0.1, 0.8) * (0.3 + share) * _wander(count, rng.uniform(6, 14) + 2 * radius, rng)
    points = _path(start, headings)
    healthy = radius + (thinnest - radius) * share ** rng.uniform(0.8, 2)
    radii = healthy * (1 + 0.05 * _wander(count, 12, rng))
    if radius > _LEAST_NARROWED_RADIUS and rng.random() < _NARROWED_TUBES:
        for place in rng.integers(count // 10, 2 * count // 3, rng.integers(1, 3)):
            radii = np.minimum(radii, healthy * _lesion(_STEP * (np.arange(count) - place), radius, rng))
    yield Tube(points, radii)
    for place in rng.integers(count, size=rng.poisson(length / (_RADII_BETWEEN_BRANCHES * radius))):
        turned = headings[place] + rng.choice([-1, 1]) * rng.uniform(*_BRANCH_ANGLE)
        yield from _tree(points[place], turned, healthy[place] * rng.uniform(*_BRANCH_SHARE), thinnest, rng)


def _with_vessels(
    image: np.ndarray, labels: np.ndarray, tubes: list[Tube], opacity: float, rng: Generator
) -> tuple[np.ndarray, np.ndarray]:
    thickness = _thickness(tubes, image.shape)
    drawn = _in_pixels(np.sign(thickness)) > 0.5
    for tube in tubes:  # the tightest narrowing stays open
        pixels = np.rint(tube.points).astype(int)
        drawn[tuple(pixels[((pixels >= 0) & (pixels < image.shape)).all(1)].T)] = True
    # Contrast mixes unevenly with blood, and nothing shows where the collimator is shut.
    filling = np.asarray(Image.fromarray(rng.lognormal(0, 0.2, (8, 8))).resize(image.shape[::-1]))
    is_lit = ndimage.uniform_filter(image, 7) > 0.3 * np.median(image)
    depth = opacity * filling * _as_imaged(thickness, rng) * is_lit
    return _darkened(image, depth), np.where(drawn & is_lit, VESSEL, labels).astype(np.uint8)


def _catheter(
    shape: tuple[int, ...], tip: np.ndarray, heading: float, opacity: float, rng: Generator
) -> np.ndarray:
    """The depth of a tube of one width, which bends once or twice near its tip and then leaves the frame."""
    along = np.arange(0, 1.5 * max(shape), _STEP)
    headings = heading + 0.12 * _wander(len(along), 150, rng)
    for _ in range(2):
        headings += rng.normal(0, 0.6) * (1 + np.tanh((along - rng.uniform(15, 130)) / rng.uniform(8, 45)))
    points = _path(tip, headings)
    radii = np.full(len(along), rng.uniform(*_CATHETER_RADIUS))
    thickness = _thickness([Tube(points, radii)], shape)
    if rng.random() < 0.4:  # flushed of contrast, it shows its walls
        thickness = 1.5 * (
            thickness - rng.uniform(0.5, 1) * _thickness([Tube(points, radii - _CATHETER_WALL)], shape)
        )
    return _as_imaged(thickness, rng) * opacity * rng.uniform(0.6, 2)


def _lead(shape: tuple[int, ...], rng: Generator) -> np.ndarray:
    """A stiff wire that comes in from beyond the frame."""
    count = round(1.5 * max(shape) / _STEP)
    return _path(rng.uniform(0, shape), rng.uniform(0, 2 * np.pi) + 0.5 * _wander(count, 170, rng))


def _sutures(shape: tuple[int, ...], rng: Generator) -> list[np.ndarray]:
    """A column of uneven loops, each with a twisted end."""
    turn = np.linspace(0, 2 * np.pi, 600)
    column = rng.uniform(0, shape[1])
    wires = []
    for row in np.arange(rng.uniform(0, 100), shape[0], rng.uniform(70, 130)):
        outline = np.stack([np.sin(turn + rng.normal(0, 0.5)), np.cos(turn)], 1) * rng.uniform(
            (6, 18), (25, 45)
        )
        loop = outline * (1 + 0.12 * _wander(len(turn), 35, rng))[:, None] + (row, column + rng.normal(0, 8))
        twist = rng.uniform(0, 2 * np.pi) + np.sin(np.arange(60) / 2)
        wires += [loop, _path(loop[rng.integers(len(loop))], twist)]
    return wires


def _thickness(tubes: Iterable[Tube], shape: tuple[int, ...]) -> np.ndarray:
    """The way of a ray through the tubes, in pixels, on a grid of subpixels. A tube is a row of balls."""
    thickness = np.zeros(np.multiply(shape, _SUBPIXELS), np.float32)
    for points, radii in tubes:
        is_seen = ((points > -radii[:, None]) & (points < shape + radii[:, None])).all(1)
        # Wide balls overlap enough when further apart.
        chosen = np.flatnonzero(is_seen & (np.arange(len(radii)) % np.maximum(1, radii // 1.5) == 0))
        centres = ((points[chosen] + 0.5) * _SUBPIXELS - 0.5).astype(np.float32)
        reach = int(_SUBPIXELS * radii.max()) + 1
        near = np.rint(centres).astype(int)[..., None] + np.arange(-reach, reach + 1)
        near = near.clip(0, np.subtract(thickness.shape, 1)[:, None])
        down, across = np.moveaxis(((near - centres[..., None]) / _SUBPIXELS).astype(np.float32) ** 2, 1, 0)
        squares = radii[chosen, None, None].astype(np.float32) ** 2 - down[:, :, None] - across[:, None]
        places = near[:, 0, :, None] * thickness.shape[1] + near[:, 1, None]
        np.maximum.at(thickness.ravel(), places[squares > 0], 2 * np.sqrt(squares[squares > 0]))
    return thickness


def _as_imaged(thickness: np.ndarray, rng: Generator) -> np.ndarray:
    return ndimage.gaussian_filter(_in_pixels(thickness), rng.uniform(*_BLUR))


def _in_pixels(subpixels: np.ndarray) -> np.ndarray:
    return np.array(Image.fromarray(subpixels).reduce(_SUBPIXELS))
