"""Rebuild the shipped model `octa` from ROSSA/ in SWINMAMBA_DATA.

python recipes/octa.py WORK

Run it again to go on where it stopped.
"""

from public_data import rossa
from steps import parser_for, prepare, train_and_export

from nnunetv2_swinmamba.models.manifest import Modality
from nnunetv2_swinmamba.workflows.nnunet_steps import nnunet_inside

DATASET_ID = 20
# The finest vessels are one pixel wide, so a narrow stage at full resolution comes first.
NETWORK = {"first_stride": 1, "widths": [16, 32, 48, 64, 96], "block_stages": [3, 4]}
FIRST = NETWORK | {"batch_size": 2, "epochs": 18}
# Resampling blurs labels that are one pixel wide, so the training ends with nnU-Net's milder augmentation.
SECOND = FIRST | {"epochs": 10, "augmentation": "nnunet", "learning_rate": 2e-3}
# The limits lie a little beyond what the model gives on its training images.
MANIFEST = {
    "modality": Modality(
        kind="octa",
        side=320,
        thickness=3.6,
        tolerance=1.35,
        least_density=0.045,
        least_sharpness=0.9,
        least_confidence=0.9,
    )
}


def main() -> None:
    arguments = parser_for(__doc__).parse_args()
    cases = ((each.name, each.image(), each.label()) for each in rossa("train_manual") + rossa("val"))
    with nnunet_inside(arguments.work):
        prepare(DATASET_ID, "ROSSA", cases, channels=1)
        first = train_and_export(DATASET_ID, FIRST, {}, arguments.work / "octa-first", arguments.device)
        train_and_export(DATASET_ID, SECOND, MANIFEST, arguments.work / "octa", arguments.device, first)


if __name__ == "__main__":
    main()
