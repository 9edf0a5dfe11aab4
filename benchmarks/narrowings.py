"""Narrowings of known size in held-out real frames, through `swinmamba predict` and `profile`.

python benchmarks/narrowings.py               prints the table from benchmarks/scores
python benchmarks/narrowings.py --measure     first draws into ARCADE's val in SWINMAMBA_DATA, and measures

Training squeezes a vessel's picture towards its centre line. Here, a round tube is fitted to a healthy
stretch, which is then replaced by the shadow of that tube with a plaque to one side.
"""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from held_out import SCORES, Record, markdown_table, read_records, write_records
from PIL import Image
from scipy import ndimage, optimize
from scipy.spatial import KDTree
from skimage.transform import downscale_local_mean

sys.path.append(str(Path(__file__).parents[1] / "recipes"))

from public_data import Example, arcade

from nnunetv2_swinmamba import InputError, profile, vessel_graph
from nnunetv2_swinmamba.cli import main as swinmamba
from nnunetv2_swinmamba.files.images import to_channels
from nnunetv2_swinmamba.vessels.lumen.course import normals_of

FRAMES = 60
STENOSES = (0, 30, 50, 65, 80)  # each site gets one, in turn
# In pixels.
_HALF_WAY = 50  # from the lesion to either point
_LESION_LENGTH = (25, 60)
_LEAST_DIAMETER = 8
_HALF_PIECE = 10  # a tube is fitted to each such piece of the way
_MOST_UNEVENNESS = 0.2  # between their diameters; a vessel with a lesion of its own has no known answer
_SHADOW, _SEAM = 4, 4  # the blur's reach beyond a wall, and the blend from there into the frame
_SUBPIXELS = 3


class Tube(NamedTuple):
    offset: float  # of its axis from the label's centre line
    radius: float
    opacity: float
    blur: float


def chord(across: np.ndarray, radius: np.ndarray | float) -> np.ndarray:
    return 2 * np.sqrt(np.maximum(np.square(radius) - across**2, 0))


def fitted_tube(logarithm: np.ndarray, points: np.ndarray, calibre: float) -> Tube:
    """The blurred round tube on a sloping background that is most like the mean cross-section."""
    step = 0.25
    across = np.arange(-calibre / 2 - 7, calibre / 2 + 7, step)
    rays = points.T[..., None] + normals_of(points).T[..., None] * across
    section = ndimage.map_coordinates(logarithm, rays, order=1, mode="nearest").mean(0)

    def misses(values: np.ndarray) -> np.ndarray:
        offset, radius, opacity, blur, level, slope = values
        shadow = ndimage.gaussian_filter1d(chord(across - offset, radius), blur / step)
        return level + slope * across - opacity * shadow - section

    first = 0, calibre / 2, 0.03, 1.2, section.max(), 0
    bounds = (-4, 1, 0, 0.8, -np.inf, -np.inf), (4, calibre, 1, 2.5, np.inf, np.inf)
    return Tube(*optimize.least_squares(misses, first, bounds=bounds, x_scale="jac").x[:4])


def healthy_stretch(image: np.ndarray, label: np.ndarray) -> tuple[np.ndarray, Tube] | None:
    """The points of an even, wide stretch of a labelled vessel, and the tube in its middle."""
    logarithm = np.log1p(image, dtype=float)
    for segment in vessel_graph(label).segments:
        if (segment.calibre or 0) < _LEAST_DIAMETER:
            continue
        line = segment.clear.points
        for middle in range(_HALF_WAY, len(line) - _HALF_WAY, _HALF_WAY):
            points = line[middle - _HALF_WAY : middle + _HALF_WAY]
            pieces = np.split(points, _HALF_WAY // _HALF_PIECE)
            tubes = np.array([fitted_tube(logarithm, piece, segment.calibre or 0) for piece in pieces])
            radii = tubes[:, 1]
            if 2 * radii.min() > _LEAST_DIAMETER and np.ptp(radii) < _MOST_UNEVENNESS * radii.mean():
                return points, Tube(*tubes[len(tubes) // 2])
    return None


def _behind(smooth: np.ndarray, vessel: np.ndarray) -> np.ndarray:
    """The background, from the nearest pixels on either side."""
    nearest = ndimage.distance_transform_edt(vessel, return_distances=False, return_indices=True)
    return np.where(vessel, ndimage.gaussian_filter(smooth[tuple(nearest)], _SHADOW), smooth)


def with_plaque(
    image: np.ndarray, points: np.ndarray, tube: Tube, stenosis: float, rng: np.random.Generator
) -> np.ndarray:
    corner = np.maximum(points.min(0) - 5 * tube.radius, 0).astype(int)
    window = tuple(map(slice, corner, (points.max(0) + 5 * tube.radius).astype(int)))
    height, width = image[window].shape
    fine = np.moveaxis(np.indices((height * _SUBPIXELS, width * _SUBPIXELS)), 0, -1)
    places = corner + (fine + 0.5) / _SUBPIXELS - 0.5
    nearest = KDTree(points).query(places)[1]
    across = ((places - points[nearest]) * normals_of(points)[nearest]).sum(-1) - tube.offset
    # Each shoulder has its own length, and the plaque lies more or less to one side.
    along = nearest - _HALF_WAY
    shoulder = np.where(along < 0, *rng.uniform(*_LESION_LENGTH, 2)) / 2
    lost = tube.radius * stenosis / 100 * np.maximum(1 - (along / shoulder) ** 2, 0) ** 2
    lumen = chord(across - rng.uniform(-1, 1) * lost, tube.radius - lost)
    depth = tube.opacity * downscale_local_mean(
        ndimage.gaussian_filter(lumen, tube.blur * _SUBPIXELS), _SUBPIXELS
    )
    within = np.minimum(tube.radius + _SHADOW + _SEAM - abs(across), shoulder + _SEAM - abs(along))
    cover = downscale_local_mean((within / _SEAM).clip(0, 1), _SUBPIXELS)

    pixels = image[window].astype(float)
    smooth = ndimage.gaussian_filter(pixels, 1.5)
    background = _behind(smooth, downscale_local_mean(abs(across), _SUBPIXELS) < tube.radius + _SHADOW)
    sideways = np.rint(normals_of(points)[_HALF_WAY] * 2 * (tube.radius + _SHADOW + _SEAM)).astype(int)
    grain = np.roll(pixels - smooth, sideways, (0, 1))
    narrowed = image.copy()
    narrowed[window] = (pixels + cover * (background * np.exp(-depth) + grain - pixels)).round().clip(0, 255)
    return narrowed


def sites(examples: list[Example]) -> Iterator[tuple[str, np.ndarray, np.ndarray, Tube]]:
    for example in examples:
        image = to_channels(example.image(), 1)[0]
        if stretch := healthy_stretch(image, example.label()):
            yield example.name, image, *stretch


def measure(examples: list[Example], model: str, work: Path) -> Iterator[Record]:
    (work / "frames").mkdir()
    rng = np.random.default_rng(0)
    drawn = []
    for number, (name, image, points, tube) in enumerate(islice(sites(examples), FRAMES)):
        stenosis = STENOSES[number % len(STENOSES)]
        Image.fromarray(with_plaque(image, points, tube, stenosis, rng)).save(work / "frames" / f"{name}.png")
        drawn.append((name, stenosis, 2 * tube.radius, tuple(points[0]), tuple(points[-1])))
    swinmamba(["predict", str(work / "frames"), "-m", model, "-o", str(work / "out")], standalone_mode=False)
    for name, stenosis, diameter, start, end in drawn:
        mask = work / "out" / "masks" / f"{name}.png"
        lesion = _lesion(mask, start, end)
        yield {
            "image": name,
            "drawn": stenosis,
            "read": lesion.get("stenosis"),
            "mask_alone": _lesion(np.array(Image.open(mask)), start, end).get("stenosis"),
            "diameter": round(diameter, 2),
            "reference_diameter": lesion.get("reference_diameter"),
        }


def _lesion(mask: Path | np.ndarray, start: tuple[float, float], end: tuple[float, float]) -> Record:
    try:
        return profile(mask, start, end).lesion
    except InputError:  # the mask misses a point, or is broken between them
        return {}


def table(records: list[Record]) -> str:
    groups = {f"{each} %": [each] for each in STENOSES} | {"all but 0 %": list(STENOSES[1:])}
    rows = []
    for title, stenoses in groups.items():
        own = [each for each in records if int(each["drawn"]) in stenoses]
        errors, alone = (
            np.array([float(each[reading]) - int(each["drawn"]) for each in own if each[reading]])
            for reading in ("read", "mask_alone")
        )
        sizes = abs(errors).mean(), np.median(abs(errors)), abs(alone).mean()
        counts = str(len(own)), str(len(own) - len(errors))
        rows.append([title, *counts, f"{errors.mean():+.1f}", *(f"{size:.1f}" for size in sizes)])
    header = ["drawn", "frames", "no reading", "bias", "mean error", "median error", "mean error, mask alone"]
    ratio = np.median(
        [float(each["reference_diameter"]) / float(each["diameter"]) for each in records if each["read"]]
    )
    sentence = f"In the median, `reference_diameter` is {ratio:.2f} of the drawn tube's."
    return f"{markdown_table(header, rows)}\n\n{sentence}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--measure", action="store_true")
    parser.add_argument("--model", default="coronary")
    arguments = parser.parse_args()
    if arguments.measure:
        with tempfile.TemporaryDirectory() as work:
            write_records(
                SCORES / "narrowings.csv", list(measure(arcade("val"), arguments.model, Path(work)))
            )
    print(table(read_records(SCORES / "narrowings.csv")))


if __name__ == "__main__":
    main()
