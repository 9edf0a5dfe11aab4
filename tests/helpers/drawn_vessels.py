"""Vessels with known values, drawn exactly: a pixel is vessel if its centre is."""

import numpy as np
from scipy.spatial import KDTree

SIDE = 420
CENTRE = np.array([209.3, 210.6])


def heading(degrees):
    return np.array([np.sin(np.radians(degrees)), np.cos(np.radians(degrees))])


def straight(start, degrees, length, width, caps="round", side=SIDE):
    """`width` may be a function of the distance along the vessel."""
    offsets = np.moveaxis(np.indices((side, side)), 0, -1) - start
    along, across = offsets @ heading(degrees), offsets @ heading(degrees + 90)
    beyond = along - along.clip(0, length)
    radius = (width(along) if callable(width) else width) / 2
    return (
        np.hypot(across, beyond) <= radius if caps == "round" else (np.abs(across) <= radius) & (beyond == 0)
    )


def through_centre(degrees, width, length=300, caps="round"):
    return straight(CENTRE - length / 2 * heading(degrees), degrees, length, width, caps)


def fork(degrees, angle, parent, daughters, lean=0.5):
    """Three vessels of 170 pixels. The first daughter takes the share `lean` of the angle."""
    directions = degrees + 180, degrees + lean * angle, degrees - (1 - lean) * angle
    arms = zip(directions, (parent, *daughters), strict=True)
    return np.any([straight(CENTRE, direction, 170, width) for direction, width in arms], 0)


def along(points, width, side=SIDE):
    distances = KDTree(points).query(
        np.moveaxis(np.indices((side, side)), 0, -1), distance_upper_bound=width
    )[0]
    return distances <= width / 2


def wave(degrees, amplitude, periods=2, length=300):
    run = np.linspace(-length / 2, length / 2, 3000)
    swing = amplitude * np.sin(2 * np.pi * periods * run / length)
    return CENTRE + np.outer(run, heading(degrees)) + np.outer(swing, heading(degrees + 90))


def length_of(points):
    return np.linalg.norm(np.diff(points, axis=0), axis=1).sum()
