"""How well the measurements of `fundus`'s masks agree with those of the first observer's labels.

python benchmarks/agreement.py

It uses the held-out photographs in SWINMAMBA_DATA. A cell holds the intraclass correlation for absolute
agreement, ICC(2,1), and the bias as a share of the first observer's mean.
"""

import sys
from pathlib import Path

import numpy as np
from held_out import markdown_table

sys.path.append(str(Path(__file__).parents[1] / "recipes"))

from public_data import photographs

from nnunetv2_swinmamba import Segmenter
from nnunetv2_swinmamba.files.mask_notes import polygon_mask
from nnunetv2_swinmamba.files.masks import read_mask
from nnunetv2_swinmamba.vessels.measurement import measure_vessels

NUMBERS = (
    "density", "length", "length_density", "calibre", "tortuosity", "arc_chord", "curvature", "segments",
    "bifurcations", "crossings", "angle", "fractal_dimension",
)  # fmt: skip


def intraclass_correlation(ratings: np.ndarray) -> float:
    """Shrout and Fleiss's ICC(2,1) of (images, raters)."""
    images, raters = ratings.shape
    between_images, between_raters = (
        raters * ratings.mean(1).var(ddof=1),
        images * ratings.mean(0).var(ddof=1),
    )
    residuals = ratings - ratings.mean(1, keepdims=True) - ratings.mean(0) + ratings.mean()
    error = (residuals**2).sum() / ((images - 1) * (raters - 1))
    return (between_images - error) / (
        between_images + (raters - 1) * error + raters * (between_raters - error) / images
    )


def main() -> None:
    segmenter, pairs = Segmenter.load("fundus"), {}
    for name in ("CHASEDB1", "HRF"):
        for example in photographs(name, held_out=True):
            (finding,) = segmenter.examine([example.image()])
            field = polygon_mask(finding.view.field.outline, finding.mask.shape, finding.view.field.rim)
            others = {f"{name}, `fundus`": (finding.mask, finding.added)}
            if name == "CHASEDB1":
                second = example.label_file.with_name(example.label_file.name.replace("1st", "2nd"))
                others[f"{name}, second observer"] = read_mask(second), None
            first = measure_vessels(example.label(), None, field, None).image
            for title, (mask, added) in others.items():
                pairs.setdefault(title, []).append((first, measure_vessels(mask, None, field, added).image))
    rows = []
    for number in NUMBERS:
        ratings = [
            np.array([[row[number] for row in pair] for pair in listed], float) for listed in pairs.values()
        ]
        cells = (
            f"{intraclass_correlation(each):.2f}, {each[:, 1].mean() / each[:, 0].mean() - 1:+.1%}"
            for each in ratings
        )
        rows.append([f"`{number}`", *cells])
    print(markdown_table(["", *pairs], rows))


if __name__ == "__main__":
    main()
