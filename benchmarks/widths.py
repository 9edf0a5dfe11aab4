"""How wide `fundus` draws vessels beside HRF's labels, point by point, on the photographs that it never saw.

python benchmarks/widths.py [--model MODEL]

Each point of a label's centre line is paired with the nearest of the mask's, if that lies within the vessel.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
from held_out import markdown_table
from scipy.spatial import KDTree

sys.path.append(str(Path(__file__).parents[1] / "recipes"))

from public_data import photographs

from nnunetv2_swinmamba import Segmenter
from nnunetv2_swinmamba.vessels.graph import vessel_graph

RANGES = {"under 6": (0, 6), "6 to 10": (6, 10), "10 to 15": (10, 15), "15 and more": (15, np.inf)}
RANGES["10 and more"] = (10, np.inf)
_SMOOTHING = 3.0  # pixels along the vessel. Without it, the steps of the edges would choose the range.


def points_and_widths(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    segments = vessel_graph(mask).segments
    points = np.concatenate([segment.clear.points for segment in segments])
    widths = np.concatenate([segment.smoothed_widths(_SMOOTHING) for segment in segments])
    return points[np.isfinite(widths)], widths[np.isfinite(widths)]


def paired_widths(label: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """(pairs, 2): the label's width, and the mask's."""
    label_points, label_widths = points_and_widths(label)
    points, widths = points_and_widths(mask)
    distance, nearest = KDTree(points).query(label_points)
    return np.stack([label_widths, widths[nearest]], 1)[distance <= label_widths / 2]


def table(pairs: np.ndarray) -> str:
    rows = []
    for name, (least, most) in RANGES.items():
        label, mask = pairs[(pairs[:, 0] >= least) & (pairs[:, 0] < most)].T
        errors = 100 * (mask / label - 1)
        rows.append([name, str(len(label)), f"{errors.mean():+.1f}", f"{np.median(np.abs(errors)):.1f}"])
    return markdown_table(
        ["the label's width, pixels", "points", "mean error, %", "median absolute, %"], rows
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model", default="fundus")
    segmenter = Segmenter.load(parser.parse_args().model)
    examples = photographs("HRF", held_out=True)
    print(table(np.concatenate([paired_widths(each.label(), segmenter(each.image())) for each in examples])))


if __name__ == "__main__":
    main()
