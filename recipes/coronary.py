"""Rebuild the shipped model `coronary` from ARCADE/ in SWINMAMBA_DATA.

python recipes/coronary.py WORK --teachers FOLDER

ARCADE labels only the named segments, so two teachers label the other branches. FOLDER holds them as
`coronary` and `fundus`; the rules are set for those of release 0.4.0, in its models/shipped.
Run it again to go on where it stopped.
"""

import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from angiogram_drawing import exposure_of, subtracted, with_branches, with_devices, with_narrowings, with_tree
from angiogram_labels import VESSEL, Answers, erased, whole_tree
from PIL import Image
from public_data import arcade
from steps import parser_for, prepare, train_and_export

from nnunetv2_swinmamba import Segmenter
from nnunetv2_swinmamba.files.atomic import draft_of
from nnunetv2_swinmamba.inference.devices import choose_device
from nnunetv2_swinmamba.inference.options import Options
from nnunetv2_swinmamba.models.loading import load_model
from nnunetv2_swinmamba.models.manifest import Modality
from nnunetv2_swinmamba.vessels.connection import Limits
from nnunetv2_swinmamba.workflows.nnunet_steps import nnunet_inside

DATASET_ID = 30
DESCRIPTION = {"channels": 1, "classes": ["vessel", "ignore"]}
FIRST = {
    "widths": [32, 48, 64, 96, 128, 128],  # a sixth stage sees where a tube comes from
    "augmentation": "angiogram",
    "local_contrast": True,
    "patch_size": 384,
    "epochs": 22,
    "learning_rate": 2e-3,
}
SECOND = FIRST | {"batch_size": 2, "epochs": 18, "learning_rate": 1.5e-3}
# The limits were set on DCA1's fold 1, and on frames of ARCADE's train that are not labelled here.
MODALITY = Modality(
    kind="coronary",
    side=512,
    thickness=9.5,
    tolerance=1.35,
    least_density=0.015,
    least_sharpness=0.32,
    least_confidence=0.85,
)
# Most islands are ribs. Even the largest piece may go: before the contrast, there is no tree.
CONNECTION = Limits(island_pixels=400, island_share=2, sure=0.999)
MANIFEST = {"modality": MODALITY, "connection": CONNECTION}
_TEACHERS_SIDE = 384
_FIRST_SEGMENTS = ("1",), ("5", "6", "11")  # of the right and the left artery, by their SYNTAX numbers
_LABELLED = slice(0, 840, 2)  # of the training frames
# One frame in so many is also shown that way.
_TREE_EVERY, _ERASED_EVERY, _SUBTRACTED_EVERY = 3, 9, 9

Case = tuple[str, np.ndarray, np.ndarray]


def label_frames(teachers: Path, folder: Path) -> None:
    """Copies each frame to `folder`/frames, and writes its labels to `folder`/labels."""
    segmenters = [_at_any_size(teachers / name) for name in Answers._fields]
    (folder / "frames").mkdir(parents=True)
    (folder / "labels").mkdir()
    for example in arcade("train")[_LABELLED]:
        frame = Image.open(example.image_file).convert("L")
        small = frame.resize((_TEACHERS_SIDE, _TEACHERS_SIDE), Image.Resampling.BICUBIC)
        planes = (Image.fromarray(each.segment(small).probabilities) for each in segmenters)
        answers = Answers(*(np.array(each.resize(frame.size, Image.Resampling.BILINEAR)) for each in planes))
        right, left = (
            np.any([example.read_label(example.label_file, name) for name in names], 0)
            for names in _FIRST_SEGMENTS
        )
        labels = whole_tree(np.array(frame), example.label(), right, left, answers)
        shutil.copyfile(example.image_file, folder / "frames" / f"{example.name}{example.image_file.suffix}")
        Image.fromarray(labels).save(folder / "labels" / f"{example.name}.png")


def _at_any_size(teacher: Path) -> Segmenter:
    model = load_model(teacher)
    unscaled = replace(model, manifest=model.manifest.changed(field_diameter=None, modality=None))
    return Segmenter(unscaled, choose_device(), Options(connect=False))


def cases_of(number: int, frame_file: Path) -> list[Case]:
    """A frame that `label_frames` wrote, as it is and with what is drawn into it. `number` is the seed."""
    rng = np.random.default_rng(number)
    name = frame_file.stem
    frame = np.array(Image.open(frame_file).convert("L"))
    labels = np.array(Image.open(frame_file.parents[1] / "labels" / f"{name}.png"))
    exposure = exposure_of(frame, labels == VESSEL)
    image, drawn = with_branches(*with_narrowings(frame, labels, rng.integers(2, 5), rng), exposure, rng)
    cases = [(name, frame, labels), (f"{name}_drawn", with_devices(image, drawn, exposure, rng), drawn)]
    if number % _TREE_EVERY:
        return cases
    empty = erased(frame, labels > 0, rng)
    # The real frames stay upright, since that tells the catheter from an artery. These show other poses.
    turns = rng.integers(4)
    cases.append((f"{name}_tree", *(np.rot90(each, turns) for each in with_tree(empty, exposure, rng))))
    if number % _ERASED_EVERY == 0:
        nothing = np.zeros_like(labels)
        cases.append((f"{name}_erased", with_devices(empty, nothing, exposure, rng), nothing))
    if number % _SUBTRACTED_EVERY == _TREE_EVERY:
        cases.append((f"{name}_subtracted", subtracted(image, empty, rng), drawn))
    return cases


def cases(folder: Path) -> Iterator[Case]:
    for number, frame_file in enumerate(sorted(folder.glob("frames/*"))):
        yield from cases_of(number, frame_file)


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--teachers", type=Path, required=True, metavar="FOLDER")
    arguments = parser.parse_args()
    work, device = arguments.work, arguments.device
    labelled = work / "coronary-labels"
    with nnunet_inside(work):
        if not labelled.exists():
            with draft_of(labelled) as draft:
                label_frames(arguments.teachers, draft)
        prepare(DATASET_ID, "Coronary", cases(labelled), **DESCRIPTION)
        first = train_and_export(DATASET_ID, FIRST, {}, work / "coronary-first", device)
        train_and_export(DATASET_ID, SECOND, MANIFEST, work / "coronary", device, first)


if __name__ == "__main__":
    main()
