"""Rebuild the shipped model `coronary` from ARCADE/, CHASEDB1/ and FIVES/ in SWINMAMBA_DATA.

python recipes/coronary.py WORK

ARCADE labels only the named segments. A fundus model finds the other branches too, so its vessels are added
where they grow out of a label; those additions are model-labelled. Run it again to go on where it stopped.
"""

from collections.abc import Iterator
from dataclasses import replace

import fundus
import numpy as np
from public_data import arcade
from scipy import ndimage
from skimage.measure import label, regionprops
from skimage.morphology import isotropic_dilation, skeletonize
from steps import parser_for, prepare, train_and_export

from nnunetv2_swinmamba import Segmenter
from nnunetv2_swinmamba.files.images import to_channels
from nnunetv2_swinmamba.inference.devices import choose_device
from nnunetv2_swinmamba.inference.field_of_view import Field
from nnunetv2_swinmamba.inference.frame import find_frame
from nnunetv2_swinmamba.inference.options import Options
from nnunetv2_swinmamba.inference.view import FieldView
from nnunetv2_swinmamba.models.loading import Model, load_model
from nnunetv2_swinmamba.workflows.nnunet_steps import nnunet_inside

DATASET_ID, SIDE = 30, 384
SETTINGS = {"epochs": 12}
MANIFEST = {}
IGNORED = 2

# Lengths are in pixels of a frame that is SIDE wide.
_FOUND, _SURE = 0.65, 0.9  # an added branch has the first probability everywhere, and the second somewhere
_LABEL_SLACK = 2  # the teacher may draw a labelled vessel this much wider
_LEAST_BRANCH = 10
_BORDER, _THINNEST_CATHETER, _MOST_CATHETER_TIPS = 14, 3.5, 4
_COLLIMATOR = 36  # this near the border, what is in doubt is mostly its edge, or the catheter
_EMPTY_EVERY = 12  # one frame in so many is also shown with its vessels erased


def whole_tree(named: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """1 for the named segments and the branches that grow out of them, IGNORED for vessels in doubt."""
    labels, beside = named.astype(np.uint8), isotropic_dilation(named, _LABEL_SLACK)
    touching = isotropic_dilation(beside, 1.5)
    near_border = ~_interior(named.shape, _BORDER)
    found, branches = probabilities > _FOUND, np.zeros_like(named)
    for piece in regionprops(label(found & ~beside)):
        pixels, line = tuple(piece.coords.T), skeletonize(piece.image)
        # What does not grow out of a label is mostly bone.
        if not touching[pixels].any() or line.sum() < _LEAST_BRANCH or probabilities[pixels].max() < _SURE:
            continue
        if not near_border[pixels].any():
            branches[pixels] = True
            continue
        # The catheter comes in from the border and has no branches. What else gets there may be either.
        tips = line & (ndimage.convolve(line.astype(int), np.ones((3, 3), int), mode="constant") == 2)
        if tips.sum() > _MOST_CATHETER_TIPS or piece.area / line.sum() < _THINNEST_CATHETER:
            labels[pixels] = IGNORED
    labels[(labels == IGNORED) & ~_interior(named.shape, _COLLIMATOR)] = 0
    labels[found & isotropic_dilation(branches, _LABEL_SLACK + 1)] = 1
    return labels


def _interior(shape: tuple[int, ...], margin: int) -> np.ndarray:
    return np.pad(np.ones(np.subtract(shape, 2 * margin), bool), margin)


def erased(image: np.ndarray, vessels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The frame as before the contrast arrives: the background filled in, with grain from elsewhere."""
    pixels, hole = image.astype(np.float32), isotropic_dilation(vessels, 4)
    filled = pixels
    for spread in (24, 8, 3):
        weight = ndimage.gaussian_filter((~hole).astype(np.float32), spread)
        near = ndimage.gaussian_filter(pixels * ~hole, spread)
        filled = (near + 0.02 * filled) / (weight + 0.02)
    grain = (pixels - ndimage.gaussian_filter(pixels, 2)) * ~hole
    filled += np.roll(grain, rng.integers(30, 90, 2), (0, 1))
    blend = ndimage.gaussian_filter(hole.astype(np.float32), 1.2)
    return (pixels + blend * (filled - pixels)).round().clip(0, 255).astype(np.uint8)


def cases(teacher: Model) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    at_own_size = teacher.manifest.changed(field_diameter=None, modality=None)
    segmenter = Segmenter(replace(teacher, manifest=at_own_size), choose_device(), Options(connect=False))
    rng = np.random.default_rng(0)
    for number, example in enumerate(arcade("train")):
        frame = example.image()
        view = FieldView(Field.filling(find_frame(frame)), frame.shape, SIDE)
        image = to_channels(view.to_model(frame), 1)[0]
        labels = whole_tree(view.labels_to_model(example.label()) > 0, segmenter.segment(image).probabilities)
        yield example.name, image, labels
        if number % _EMPTY_EVERY == 0:
            yield f"{example.name}_erased", erased(image, labels > 0, rng), np.zeros_like(labels)


def main() -> None:
    arguments = parser_for(__doc__).parse_args()
    with nnunet_inside(arguments.work):
        teacher = load_model(
            fundus.build(arguments.work / "fundus-without-HRF", arguments.device, "HRF", epochs=8)
        )
        prepare(DATASET_ID, "Coronary", cases(teacher), channels=1, classes=["vessel", "ignore"])
        train_and_export(DATASET_ID, SETTINGS, MANIFEST, arguments.work / "coronary-first", arguments.device)


if __name__ == "__main__":
    main()
