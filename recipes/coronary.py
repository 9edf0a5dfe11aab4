"""Rebuild the shipped model `coronary` from ARCADE/, CHASEDB1/ and FIVES/ in SWINMAMBA_DATA.

python recipes/coronary.py WORK

ARCADE labels only the named segments. A fundus model finds the other branches too, so a first model learns
from both. The second goes on from it, with labels that the first has cleaned.
Run it again to go on where it stopped.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import fundus
import numpy as np
from angiogram_labels import erased, first_labels, second_labels, subtracted
from public_data import Example, arcade
from steps import parser_for, prepare, train_and_export

from nnunetv2_swinmamba import Segmenter
from nnunetv2_swinmamba.files.images import to_channels
from nnunetv2_swinmamba.inference.devices import choose_device
from nnunetv2_swinmamba.inference.field_of_view import Field
from nnunetv2_swinmamba.inference.frame import find_frame
from nnunetv2_swinmamba.inference.options import Options
from nnunetv2_swinmamba.inference.view import FieldView, View
from nnunetv2_swinmamba.models.export import export_model
from nnunetv2_swinmamba.models.loading import load_model
from nnunetv2_swinmamba.models.manifest import Modality
from nnunetv2_swinmamba.vessels.connection import Limits
from nnunetv2_swinmamba.workflows.nnunet_steps import nnunet_inside

SIDE = 384
FIRST, SECOND = {"epochs": 12}, {"epochs": 28}
# The side and the caution were chosen on DCA1's fold 1. The limits lie beyond what it and ARCADE give.
MODALITY = Modality(
    kind="coronary",
    side=256,
    thickness=6.5,
    tolerance=1.7,
    least_density=0.015,
    least_sharpness=0.35,
    least_confidence=0.85,
)
CONNECTION = Limits(island_share=2)  # even the largest piece may go: before the contrast, there is no tree
CAUTION = 2.25  # taken off the log-odds: the labels that it learned are wider and finer than DCA1's
_FIRST_SEGMENTS = ("1",), ("5", "6", "11")  # of the right and the left artery, by their SYNTAX numbers
_ERASED_EVERY, _SUBTRACTED_EVERY = 12, 6  # one frame in so many is also shown that way

Cases = Iterator[tuple[str, np.ndarray, np.ndarray]]


def answers_of(teacher: Path) -> Iterator[tuple[Example, View, np.ndarray, np.ndarray]]:
    """Each training frame with its view, its picture at that scale, and the teacher's probabilities."""
    model = load_model(teacher)
    at_own_size = replace(model, manifest=model.manifest.changed(field_diameter=None, modality=None))
    segmenter = Segmenter(at_own_size, choose_device(), Options(connect=False))
    for example in arcade("train"):
        frame = example.image()
        view = FieldView(Field.filling(find_frame(frame)), frame.shape, SIDE)
        image = to_channels(view.to_model(frame), 1)[0]
        yield example, view, image, segmenter.segment(image).probabilities


def first_cases(teacher: Path) -> Cases:
    rng = np.random.default_rng(0)
    for number, (example, view, image, probabilities) in enumerate(answers_of(teacher)):
        labels = first_labels(view.labels_to_model(example.label()) > 0, probabilities)
        yield example.name, image, labels
        if number % _ERASED_EVERY == 0:
            yield f"{example.name}_erased", erased(image, labels > 0, rng), np.zeros_like(labels)


def second_cases(teacher: Path) -> Cases:
    rng = np.random.default_rng(0)
    for number, (example, view, image, probabilities) in enumerate(answers_of(teacher)):
        firsts = (
            np.any([example.read_label(example.label_file, name) for name in names], 0)
            for names in _FIRST_SEGMENTS
        )
        named, right, left = (view.labels_to_model(mask) > 0 for mask in (example.label(), *firsts))
        tree = second_labels(image, named, right, left, probabilities)
        yield example.name, image, tree
        if number % _ERASED_EVERY == 1:
            yield f"{example.name}_erased", erased(image, tree | named, rng), np.zeros_like(tree)
        if number % _SUBTRACTED_EVERY == 0:
            yield f"{example.name}_subtracted", subtracted(image, tree | named, rng), tree


def main() -> None:
    arguments = parser_for(__doc__).parse_args()
    work, device = arguments.work, arguments.device
    with nnunet_inside(work):
        teacher = fundus.build(work / "fundus-without-HRF", device, "HRF", epochs=8)
        prepare(30, "Coronary", first_cases(teacher), channels=1, classes=["vessel", "ignore"])
        first = train_and_export(30, FIRST, {}, work / "coronary-first", device)
        prepare(31, "Coronary", second_cases(first), channels=1)
        second = load_model(train_and_export(31, SECOND, {}, work / "coronary-second", device, first))
    if not (work / "coronary").exists():
        second.networks["all"].head.seg_layers.bias.data[1] -= CAUTION
        export_model(
            replace(second, manifest=second.manifest.changed(modality=MODALITY, connection=CONNECTION)),
            work / "coronary",
            float16=True,
        )
    print(f"The final model is in {work / 'coronary'}")


if __name__ == "__main__":
    main()
