"""Rebuild the shipped model `fundus` from CHASEDB1/, HRF/, FIVES/, AVRDB/ and IDRiD/ in SWINMAMBA_DATA.

python recipes/fundus.py WORK
python recipes/fundus.py WORK --without HRF

A first model learns from the three sets that have labels, and labels the other two. The second goes on from
it, with all five, and the third with the true labels alone.
--without is a brief first stage alone, for the score on a camera that the model never saw.
Run it again to go on where it stopped.
"""

from itertools import chain
from pathlib import Path

import numpy as np
from public_data import HELD_OUT, other_photographs, photographs
from scipy import ndimage
from skimage.measure import label
from steps import Cases, mean_over_mirrors, parser_for, prepare, train_and_export

from nnunetv2_swinmamba import Segmenter
from nnunetv2_swinmamba.files.images import read_image
from nnunetv2_swinmamba.inference.field_of_view import RIM, find_field
from nnunetv2_swinmamba.inference.view import FieldView
from nnunetv2_swinmamba.models.manifest import Modality
from nnunetv2_swinmamba.vessels.connection import connect_vessels
from nnunetv2_swinmamba.workflows.nnunet_steps import nnunet_inside

LABELLED_ID, ALL_ID, WITHOUT_ID = 10, 11, 12
FIELD_DIAMETER = 1024
FIRST = {"local_contrast": True, "skeleton_recall": 0.2, "batch_size": 2, "epochs": 20}
SECOND = FIRST | {"batch_size": 3, "epochs": 24}
THIRD = SECOND | {"epochs": 11, "learning_rate": 1.5e-3}
BRIEF = FIRST | {"epochs": 12}
# The limits lie a little beyond what the model gives on its training images.
MODALITY = Modality(
    kind="fundus",
    side=768,
    thickness=8,
    tolerance=1.55,
    least_density=0.035,
    least_sharpness=0.42,
    least_confidence=0.82,
)
MANIFEST = {"field_diameter": FIELD_DIAMETER, "modality": MODALITY}
SETS = list(HELD_OUT)
_FAINTEST_SHARE = 0.3
_SMALLEST_TREE = 800  # pixels


def labelled_cases(without: str | None = None) -> Cases:
    for name in (name for name in SETS if name != without):
        for example in photographs(name, held_out=False):
            image = example.image()
            view = FieldView(find_field(image), image.shape, FIELD_DIAMETER)
            yield example.name, view.to_model(image), view.shares_to_model(example.label())


def model_labelled_cases(teacher: Path, device: str | None) -> Cases:
    """The teacher's mean over mirror images, along the large trees alone: the rest is mostly lesions."""
    segmenter = Segmenter.load(teacher, device=device, connect=False)
    for file in other_photographs(held_out=False):
        image = read_image(file)
        view = FieldView(find_field(image), image.shape, FIELD_DIAMETER)
        seen = view.to_model(image)
        shares = mean_over_mirrors(segmenter, seen) * view.inside(view.size, RIM * FIELD_DIAMETER)
        pieces = label(connect_vessels(shares > _FAINTEST_SHARE, shares))
        in_trees = (pieces > 0) & (np.bincount(pieces.ravel()) >= _SMALLEST_TREE)[pieces]
        yield file.stem, seen, shares * ndimage.binary_dilation(in_trees, iterations=2)


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--without", choices=SETS, help="leave this set out")
    arguments = parser.parse_args()
    work, device, without = arguments.work, arguments.device, arguments.without
    with nnunet_inside(work):
        if without:
            dataset_id = WITHOUT_ID + SETS.index(without)
            prepare(dataset_id, "Fundus", labelled_cases(without), channels=3)
            train_and_export(dataset_id, BRIEF, MANIFEST, work / f"fundus-without-{without}", device)
            return
        prepare(LABELLED_ID, "Fundus", labelled_cases(), channels=3)
        first = train_and_export(LABELLED_ID, FIRST, {}, work / "fundus-first", device)
        prepare(ALL_ID, "Fundus", chain(labelled_cases(), model_labelled_cases(first, device)), channels=3)
        second = train_and_export(ALL_ID, SECOND, {}, work / "fundus-second", device, first)
        train_and_export(LABELLED_ID, THIRD, MANIFEST, work / "fundus", device, second)


if __name__ == "__main__":
    main()
