"""Rebuild the network that tells arteries from veins, from HRF/ and AVRDB/ in SWINMAMBA_DATA.

python recipes/artery_vein.py WORK

It begins with the weights of `fundus`, or of --start. The first stage learns from AVRDB alone, which gives
the score on a camera whose classes it never saw. Run it again to go on where it stopped.
"""

from itertools import chain
from pathlib import Path

import numpy as np
from public_data import data_folder, photographs, vessel_classes
from skimage.segmentation import expand_labels
from steps import Cases, parser_for, prepare, train_and_export

from nnunetv2_swinmamba import Segmenter
from nnunetv2_swinmamba.files.images import read_image
from nnunetv2_swinmamba.inference.field_of_view import find_field
from nnunetv2_swinmamba.inference.view import FieldView
from nnunetv2_swinmamba.vessels.anatomy import UNSURE
from nnunetv2_swinmamba.workflows.nnunet_steps import nnunet_inside

AVRDB_ID, BOTH_ID = 40, 41
FIELD_DIAMETER = 640
CLASSES = ["artery", "vein", "ignore"]  # as both sets number them: 3 is a crossing, or unsure
FIRST = {"local_contrast": True, "skeleton_recall": 0.2, "batch_size": 3, "epochs": 8, "learning_rate": 2e-3}
SECOND = FIRST | {"epochs": 20}
MANIFEST = {"field_diameter": FIELD_DIAMETER}
_FARTHEST_STROKE = 2  # of the network's pixels, from a vessel that takes its class
_LEAST_SHARE = 0.15  # of a pixel, so that the finest vessels have a class too
_HRF_COPIES = 5  # its few labels are far better than AVRDB's many


def seen_and_labels(file: Path, vessels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    image = read_image(file)
    view = FieldView(find_field(image), image.shape, FIELD_DIAMETER)
    classes = view.labels_to_model(expand_labels(vessel_classes(file), _FARTHEST_STROKE / view.zoom))
    is_vessel = view.shares_to_model(vessels) > _LEAST_SHARE
    return view.to_model(image), is_vessel * np.where(classes, classes, UNSURE)


def hrf_cases() -> Cases:
    for example in photographs("HRF", held_out=False):
        seen, labels = seen_and_labels(example.image_file, example.label())
        yield from ((f"{example.name}_{copy}", seen, labels) for copy in range(_HRF_COPIES))


def avrdb_cases(segmenter: Segmenter) -> Cases:
    """Its strokes are too wide, and some miss. So the vessels are a model's, in the strokes' classes."""
    for file in sorted(data_folder("AVRDB").glob("images/*.jpg")):
        yield file.stem, *seen_and_labels(file, segmenter(file))


def prepare_both(segmenter: Segmenter) -> None:
    prepare(BOTH_ID, "ArteryVein", chain(avrdb_cases(segmenter), hrf_cases()), channels=3, classes=CLASSES)


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--start", default="fundus", metavar="MODEL")
    arguments = parser.parse_args()
    work, device = arguments.work, arguments.device
    segmenter = Segmenter.load(arguments.start, device=device, force=True)
    with nnunet_inside(work):
        prepare(AVRDB_ID, "ArteryVein", avrdb_cases(segmenter), channels=3, classes=CLASSES)
        start = segmenter.model.source
        first = train_and_export(AVRDB_ID, FIRST, MANIFEST, work / "artery_vein-without-HRF", device, start)
        prepare_both(segmenter)
        train_and_export(BOTH_ID, SECOND, MANIFEST, work / "artery_vein", device, first)


if __name__ == "__main__":
    main()
