"""The shipped models on images they never saw, with the defaults of `swinmamba predict`.

python benchmarks/shipped.py fundus|octa [--model FOLDER] [--scores FOLDER]

It reads CHASEDB1/ or ROSSA/ from SWINMAMBA_DATA. Other cameras are simulated from the held-out photographs.
"""

import argparse
import io
import os
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from held_out import SCORES, Case, format_means, markdown_table, record, scores_of, write_records
from PIL import Image

from dataset_conversion.folds import grouped_folds
from nnunetv2_swinmamba import Segmenter
from nnunetv2_swinmamba.files.images import read_image
from nnunetv2_swinmamba.files.masks import read_mask


def resized(image: np.ndarray, width: int, height: int | None = None) -> np.ndarray:
    size = width, height or round(image.shape[0] * width / image.shape[1])
    return np.asarray(Image.fromarray(image).resize(size, Image.Resampling.BICUBIC))


def recoloured(image: np.ndarray) -> np.ndarray:
    """Another gamma for each channel, a clipped red, half the light on one side, and JPEG at quality 75."""
    light = np.linspace(0.5, 1, image.shape[1])[:, None]
    changed = (light * image / 255) ** [0.5, 0.7, 0.6] * [1.5, 0.8, 1.2]
    Image.fromarray((255 * changed.clip(0, 1)).astype(np.uint8)).save(
        file := io.BytesIO(), "JPEG", quality=75
    )
    return np.asarray(Image.open(file))


AS_TAKEN = "as taken"
CAMERAS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    AS_TAKEN: lambda image: image,
    "500 pixels wide": lambda image: resized(image, 500),
    "4000 pixels wide": lambda image: resized(image, 4000),
    "other colour and light": recoloured,
    "green channel only": lambda image: image[..., 1],
}


def chase_fold_0(data: Path) -> Iterator[Case]:
    children = {file.stem: f"child_{file.stem[-3:-1]}" for file in data.glob("CHASEDB1/*.jpg")}
    for name in grouped_folds(children, 5)[0]["val"]:
        image, reference = (data / "CHASEDB1" / f"{name}{ending}" for ending in (".jpg", "_1stHO.png"))
        yield Case(name, children[name], read_image(image), read_mask(reference))


def rossa_test(data: Path) -> Iterator[Case]:
    for file in sorted(data.glob("ROSSA/test/image/*.png")):
        yield Case(file.stem, file.stem, read_image(file), read_mask(data / "ROSSA/test/label" / file.name))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("name", choices=["fundus", "octa"])
    parser.add_argument("--model", help="another model to score in its place")
    parser.add_argument("--scores", type=Path, help=f"where to save each image's scores, such as {SCORES}")
    arguments = parser.parse_args()
    cases, cameras = (chase_fold_0, CAMERAS) if arguments.name == "fundus" else (rossa_test, [AS_TAKEN])
    segmenter, records = Segmenter.load(arguments.model or arguments.name), []
    for case in cases(Path(os.environ["SWINMAMBA_DATA"])):
        for camera in cameras:
            mask = segmenter(CAMERAS[camera](case.image))
            # The label goes to the photograph's size, since shrinking a mask would break its bridges.
            reference = resized(case.reference.astype(np.float32), *mask.shape[::-1]) > 0.5
            records.append(record(case._replace(reference=reference), mask, camera=camera))
    rows = ([camera, format_means(scores_of(records, camera=camera))] for camera in cameras)
    print(markdown_table(["images", "Dice, clDice, Betti-0 error"], rows))
    if arguments.scores:
        write_records(arguments.scores / f"shipped-{arguments.name}.csv", records)


if __name__ == "__main__":
    main()
