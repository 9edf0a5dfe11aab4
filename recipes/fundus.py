"""Rebuild the shipped model `fundus` from CHASEDB1/, HRF/ and FIVES/ in SWINMAMBA_DATA.

python recipes/fundus.py WORK
python recipes/fundus.py WORK --without HRF --epochs 8 --name fundus-without-HRF

The second gives the score on a camera that the model never saw. Run it again to go on where it stopped.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from public_data import HELD_OUT, photographs
from steps import parser_for, prepare, train_and_export

from nnunetv2_swinmamba.inference.field_of_view import find_field
from nnunetv2_swinmamba.inference.view import FieldView
from nnunetv2_swinmamba.models.manifest import Modality
from nnunetv2_swinmamba.workflows.nnunet_steps import nnunet_inside

FIELD_DIAMETER, EPOCHS, SKELETON_RECALL = 1024, 48, 0.2
# The limits lie a little beyond what the model gives on its training images.
MODALITY = Modality(
    kind="fundus",
    side=768,
    thickness=8,
    tolerance=1.55,
    least_density=0.035,
    least_sharpness=0.42,
    least_confidence=0.88,
)
MANIFEST = {"field_diameter": FIELD_DIAMETER, "modality": MODALITY}
SETS = list(HELD_OUT)


def cases(without: str | None) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    for name in (name for name in SETS if name != without):
        for example in photographs(name, held_out=False):
            image = example.image()
            view = FieldView(find_field(image), image.shape, FIELD_DIAMETER)
            yield example.name, view.to_model(image), view.labels_to_model(example.label())


def build(
    output: Path,
    device: str | None,
    without: str | None = None,
    epochs: int = EPOCHS,
    skeleton_recall: float = SKELETON_RECALL,
) -> Path:
    dataset_id = 11 + SETS.index(without) if without else 10
    prepare(dataset_id, "Fundus", cases(without), channels=3)
    settings = {"local_contrast": True, "epochs": epochs, "skeleton_recall": skeleton_recall}
    return train_and_export(dataset_id, settings, MANIFEST, output, device)


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--without", choices=SETS, help="leave this set out")
    parser.add_argument("--epochs", type=int, default=EPOCHS, help="of 250 steps")
    parser.add_argument("--skeleton-recall", type=float, default=SKELETON_RECALL)
    parser.add_argument("--name", default="fundus", help="of the model's folder in WORK")
    options = vars(parser.parse_args())
    with nnunet_inside(work := options.pop("work")):
        build(work / options.pop("name"), **options)


if __name__ == "__main__":
    main()
