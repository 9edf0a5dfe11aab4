"""DCA1: 134 X-ray coronary angiograms."""

from pathlib import Path

from dataset_conversion.published import convert_listed

_REFERENCE = "Cervantes-Sanchez et al., Appl. Sci. 9(24):5507, 2019, doi:10.3390/app9245507"
_EXPECTATION = (
    "DCA1 has 134 images, 1.pgm to 134.pgm, with labels like 1_gt.pgm. Get it from "
    "http://personal.cimat.mx:8181/~ivan.cruz/DB_Angiograms.html"
)

# Images that show one vessel tree. DCA1 has no patient ids: these groups are model-labelled, from the
# correlation of images and of labels, and there may be more.
REPEATED_TREES = (
    (2, 3, 130), (7, 98), (9, 13, 83, 111), (14, 82), (15, 16, 36), (17, 18), (20, 115), (22, 94),
    (23, 72, 92, 102, 105, 116), (24, 120, 123, 126), (28, 101, 128), (29, 79), (31, 32, 33, 34),
    (42, 96, 97), (43, 133), (44, 65), (52, 127), (54, 56), (63, 68), (74, 75), (76, 77), (88, 89, 113),
    (106, 125), (112, 118), (129, 132),
)  # fmt: skip
_FIRST_OF_TREE = {number: tree[0] for tree in REPEATED_TREES for number in tree}
TREES = {str(number): f"tree_{_FIRST_OF_TREE.get(number, number)}" for number in range(1, 135)}


def convert_dca1(source: Path, dataset_id: int, *, folds: int = 5, overwrite: bool = False) -> Path:
    """Images of one vessel tree share a fold."""
    options = {"name": "DCA1", "reference": _REFERENCE, "folds": folds, "overwrite": overwrite}
    return convert_listed(source, dataset_id, TREES, "_gt", _EXPECTATION, **options)
