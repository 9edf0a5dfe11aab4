"""Rebuild the network that finds the optic disc and the fovea, from the photographs in SWINMAMBA_DATA.

python recipes/disc.py WORK

A first network learns from IDRiD, and labels the other cameras. The second goes on from it, with all.
Run it again to go on where it stopped.
"""

from itertools import chain, islice
from pathlib import Path

import numpy as np
from public_data import HELD_OUT, data_folder, idrid_centres, idrid_discs, photographs
from steps import SMALL_NETWORK, Cases, mean_over_mirrors, parser_for, prepare, train_and_export

from nnunetv2_swinmamba import Segmenter
from nnunetv2_swinmamba.files.images import read_image
from nnunetv2_swinmamba.inference.field_of_view import find_field
from nnunetv2_swinmamba.inference.layers import single_piece
from nnunetv2_swinmamba.inference.view import FieldView
from nnunetv2_swinmamba.workflows.nnunet_steps import nnunet_inside

DATASET_ID = 50
FIELD_DIAMETER = 320
CLASSES = ["disc", "fovea", "ignore"]
FIRST = SMALL_NETWORK | {"batch_size": 4, "epochs": 16}
SECOND = FIRST | {"epochs": 5, "learning_rate": 1e-3}
MANIFEST = {"field_diameter": FIELD_DIAMETER}
_DISC, _FOVEA, _UNKNOWN = 1, 2, 3
# Radii, in the network's pixels. IDRiD's discs have one of 19 to 31.
_SURELY_DISC, _PERHAPS_DISC = 17, 34
_FOVEA_RADIUS = 14
_FOVEA_DISTANCE = (85, 175)  # from the disc's centre
_FOVEA_HEIGHT = 70  # above or below it
_OUTLINE_COPIES = 4  # so that outlines are seen as often as centres
_CENTRED_AGAIN = 100  # in the second stage
_LEAST_AREAS = (800, 100)  # of a disc and a fovea that the first network found
_PERHAPS_FOVEA = 0.05  # probability
_LEAST_OVERLAP = 0.88  # of a disc with its ellipse


def distances_from(place: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return np.linalg.norm(np.moveaxis(np.indices(shape[:2]), 0, -1) - place, axis=-1)


def outlined_cases() -> Cases:
    """These have no fovea marked, so nothing is learnt where it may lie."""
    for example in idrid_discs("train"):
        image = example.image()
        view = FieldView(find_field(image), image.shape, FIELD_DIAMETER)
        is_disc = view.shares_to_model(example.label()) >= 0.5
        centre = np.argwhere(is_disc).mean(0)
        distance = distances_from(centre, is_disc.shape)
        is_level = abs(np.arange(len(is_disc)) - centre[0])[:, None] < _FOVEA_HEIGHT
        may_be_fovea = is_level & (distance > _FOVEA_DISTANCE[0]) & (distance < _FOVEA_DISTANCE[1])
        labels = np.select([is_disc, may_be_fovea], [_DISC, _UNKNOWN])
        seen = view.to_model(image)
        yield from ((f"{example.name}_outline{copy}", seen, labels) for copy in range(_OUTLINE_COPIES))


def centred_cases() -> Cases:
    """These have no outline, so nothing is learnt where the disc's margin may lie."""
    for file, disc, fovea in idrid_centres("train"):
        image = read_image(file)
        view = FieldView(find_field(image), image.shape, FIELD_DIAMETER)
        seen = view.to_model(image)
        from_disc = distances_from((disc - view.start[::-1]) * view.zoom, seen.shape)
        from_fovea = distances_from((fovea - view.start[::-1]) * view.zoom, seen.shape)
        places = [from_disc < _SURELY_DISC, from_disc < _PERHAPS_DISC, from_fovea < _FOVEA_RADIUS]
        yield f"{file.stem}_centres", seen, np.select(places, [_DISC, _UNKNOWN, _FOVEA])


def ellipse_like(region: np.ndarray) -> np.ndarray:
    """The ellipse of the same centre and second moments."""
    points = np.argwhere(region)
    offsets = np.moveaxis(np.indices(region.shape), 0, -1) - points.mean(0)
    return (offsets @ np.linalg.inv(np.cov(points.T)) * offsets).sum(-1) <= 4


def model_labelled_cases(teacher: Path, device: str | None) -> Cases:
    """The teacher's mean over mirror images, where it finds one round disc. Reflexes become background."""
    segmenter = Segmenter.load(teacher, device=device, connect=False)
    files = [each.image_file for name in HELD_OUT for each in photographs(name, held_out=False)]
    for number, file in enumerate(files + sorted(data_folder("AVRDB").glob("images/*.jpg"))):
        image = read_image(file)
        seen = FieldView(find_field(image), image.shape, FIELD_DIAMETER).to_model(image)
        means = mean_over_mirrors(segmenter, seen)[1:]
        disc, fovea = (single_piece(*pair) > 0.5 for pair in zip(means, _LEAST_AREAS, strict=True))
        if not disc.any() or np.mean(ellipse_like(disc)[disc]) < _LEAST_OVERLAP:
            continue
        may_be_fovea = (means[1] > _PERHAPS_FOVEA) & ~fovea.any()
        yield (
            f"other{number}",
            seen,
            np.select([ellipse_like(disc), fovea, may_be_fovea], [_DISC, _FOVEA, _UNKNOWN]),
        )


def main() -> None:
    arguments = parser_for(__doc__).parse_args()
    work, device = arguments.work, arguments.device
    with nnunet_inside(work):
        prepare(DATASET_ID, "Disc", chain(outlined_cases(), centred_cases()), channels=3, classes=CLASSES)
        first = train_and_export(DATASET_ID, FIRST, {}, work / "disc-first", device)
        cases = chain(
            outlined_cases(), islice(centred_cases(), _CENTRED_AGAIN), model_labelled_cases(first, device)
        )
        prepare(DATASET_ID + 1, "Disc", cases, channels=3, classes=CLASSES)
        train_and_export(DATASET_ID + 1, SECOND, MANIFEST, work / "disc", device, first)


if __name__ == "__main__":
    main()
