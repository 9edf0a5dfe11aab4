"""Rebuild the shipped model `octa` from ROSSA/ in SWINMAMBA_DATA.

python recipes/octa.py WORK

Run it again to go on where it stopped.
"""

from public_data import rossa
from steps import parser_for, prepare, train_and_export

from nnunetv2_swinmamba.workflows.nnunet_steps import nnunet_inside

DATASET_ID = 20
SETTINGS = {"epochs": 28}
MANIFEST = {}


def main() -> None:
    arguments = parser_for(__doc__).parse_args()
    cases = ((each.name, each.image(), each.label()) for each in rossa("train_manual") + rossa("val"))
    with nnunet_inside(arguments.work):
        prepare(DATASET_ID, "ROSSA", cases, channels=1)
        train_and_export(DATASET_ID, SETTINGS, MANIFEST, arguments.work / "octa", arguments.device)


if __name__ == "__main__":
    main()
