"""Rebuild the network that finds the foveal avascular zone, from FAZ/ and ROSSA/ in SWINMAMBA_DATA.

python recipes/avascular_zone.py WORK
python recipes/avascular_zone.py WORK --fold 0

The second leaves one of four folds of FAZ/ out. Run it again to go on where it stopped.
"""

import numpy as np
from PIL import Image
from public_data import ZONE_FOLDS, Example, avascular_zones, rossa
from steps import SMALL_NETWORK, Cases, parser_for, prepare, train_and_export

from nnunetv2_swinmamba.workflows.nnunet_steps import nnunet_inside

SIDE = 256
CLASSES = ["avascular_zone", "ignore"]
SETTINGS = SMALL_NETWORK | {"patch_size": 128, "batch_size": 8, "epochs": 5}
_UNKNOWN = 2
_COPIES = 3  # of each labelled scan, and as many set into a wider one
_INSET_SIDES = (100, 170)
_UNKNOWN_RADIUS = 0.4  # of half the side: a scan of ROSSA has its zone somewhere within this
_WIDE_SCANS = slice(0, None, 3)  # of ROSSA's training scans


def resized(pixels: np.ndarray, side: int) -> np.ndarray:
    picture = Image.fromarray(pixels * np.uint8(255) if pixels.dtype == bool else pixels).convert("L")
    return np.array(picture.resize((side, side), Image.Resampling.BICUBIC))


def from_the_middle(side: int) -> np.ndarray:
    """0 in the middle, and 1 at the edges."""
    across = np.linspace(-1, 1, side)
    return np.hypot(across[:, None], across)


def set_into(wide: np.ndarray, example: Example, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A wide scan whose middle is the labelled one, shrunk. Its zone is hazy, as in many wide scans."""
    side = rng.integers(*_INSET_SIDES)
    middle = (slice((SIDE - side) // 2, (SIDE + side) // 2),) * 2
    inset = resized(example.image(), side)
    haze = rng.uniform(0, 0.5)
    inset = (haze + (1 - haze) * inset / inset.mean()) * np.median(wide[middle]) * rng.uniform(0.7, 1.1)
    inset *= 1 - rng.uniform(0, 0.6) * np.exp(-4 * from_the_middle(side) ** 2)  # the fovea's shade
    inset += rng.normal(0, rng.uniform(0, 8), inset.shape)
    image = wide.astype(float)
    image[middle] += (4 * (1 - from_the_middle(side))).clip(0, 1) * (inset - image[middle])
    labels = np.zeros_like(wide)
    labels[middle] = resized(example.label(), side) > 127
    return image.clip(0, 255).astype(np.uint8), labels


def cases(labelled: list[Example]) -> Cases:
    rng = np.random.default_rng(0)
    wide_scans = [resized(each.image(), SIDE) for each in rossa("train_manual")[_WIDE_SCANS]]
    for number, scan in enumerate(wide_scans):  # their shadows are no zones
        yield f"wide{number}", scan, _UNKNOWN * (from_the_middle(SIDE) < _UNKNOWN_RADIUS)
    for example in labelled:
        for copy in range(_COPIES):
            yield (
                f"{example.name}_{copy}",
                resized(example.image(), SIDE),
                resized(example.label(), SIDE) > 127,
            )
            yield f"{example.name}_inset{copy}", *set_into(rng.choice(wide_scans), example, rng)


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--fold", type=int, choices=range(ZONE_FOLDS))
    arguments = parser.parse_args()
    fold, labelled = arguments.fold, avascular_zones()
    dataset_id, name = 60, "avascular_zone"
    if fold is not None:
        del labelled[fold::ZONE_FOLDS]
        dataset_id, name = 61 + fold, f"{name}-fold{fold}"
    with nnunet_inside(arguments.work):
        prepare(dataset_id, "AvascularZone", cases(labelled), channels=1, classes=CLASSES)
        manifest = {"field_diameter": SIDE}
        train_and_export(dataset_id, SETTINGS, manifest, arguments.work / name, arguments.device)


if __name__ == "__main__":
    main()
