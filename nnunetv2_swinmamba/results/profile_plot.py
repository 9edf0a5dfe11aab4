"""The picture of a profile: the way on the image, beside its diameters."""

import io

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from nnunetv2_swinmamba.vessels.lumen.profiles import Profile

_INCHES, _DOTS_PER_INCH = (13, 5.5), 110
_WAY_COLOUR, _LESION_COLOUR = "tab:cyan", "tab:red"
_MUCH_UNREAD = 0.1  # of the way
_MARGIN = 60  # pixels around the way, or half its extent if that is more


def plot_as_png(picture: np.ndarray, found: Profile) -> bytes:
    """`picture` is a canonical image or a mask."""
    figure = Figure(_INCHES, _DOTS_PER_INCH, layout="constrained")
    way, diameters = figure.subplots(1, 2, width_ratios=(2, 3))
    _draw_way(way, picture, found)
    _draw_diameters(diameters, found)
    figure.suptitle(f"{in_words(found)} For research only.")
    content = io.BytesIO()
    figure.savefig(content, format="png")
    return content.getvalue()


def in_words(found: Profile) -> str:
    if found.lesion["stenosis"] is None:
        return "The way crosses a gap that the connection step closed, so its tightest place is not known."
    unread = np.isnan(found.diameter).mean()
    caveat = f" Junctions hide {100 * unread:.0f} % of the way." if unread > _MUCH_UNREAD else ""
    return (
        "Tightest at {row:.0f},{column:.0f}: {minimal_diameter:.3g} of {reference_diameter:.3g} {unit}, "
        "a stenosis of {stenosis:.0f} % over {length:.3g} {unit}."
    ).format(**found.lesion) + caveat


def _draw_way(axes: Axes, picture: np.ndarray, found: Profile) -> None:
    points = np.stack([found.row, found.column], 1)
    margin = max(_MARGIN, np.ptp(points, axis=0).max() / 2)
    top, left = np.maximum(points.min(0) - margin, 0).astype(int)
    bottom, right = np.minimum(points.max(0) + margin, picture.shape[:2]).astype(int)
    shown = picture[top:bottom, left:right]
    axes.imshow(
        shown / max(shown.max(), 1), "gray", extent=(left - 0.5, right - 0.5, bottom - 0.5, top - 0.5)
    )
    axes.plot(found.column, found.row, color=_WAY_COLOUR, linewidth=0.8)
    for name, (row, column) in (("start", points[0]), ("end", points[-1])):
        axes.plot(column, row, "o", color=_WAY_COLOUR)
        axes.annotate(
            name,
            (column, row),
            (8, 8),
            textcoords="offset points",
            color=_WAY_COLOUR,
            backgroundcolor="black",
        )
    if found.lesion["stenosis"] is not None:
        place = found.lesion["column"], found.lesion["row"]
        axes.plot(*place, "o", color=_LESION_COLOUR, fillstyle="none", markersize=24)
    axes.set(xlabel="column", ylabel="row")


def _draw_diameters(axes: Axes, found: Profile) -> None:
    lesion = found.lesion
    axes.plot(found.distance, found.diameter, color="black", label="diameter")
    axes.plot(found.distance, found.reference, "--", color="tab:green", label="reference")
    if lesion["stenosis"] is not None:
        place = found.distance[np.hypot(found.row - lesion["row"], found.column - lesion["column"]).argmin()]
        axes.vlines(place, lesion["minimal_diameter"], lesion["reference_diameter"], _LESION_COLOUR)
    axes.set(xlabel=f"distance from the start, {lesion['unit']}", ylabel=lesion["unit"], ylim=(0, None))
    axes.legend(loc="lower right")
