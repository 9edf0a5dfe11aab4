"""Labels in a COCO file, as CVAT, Label Studio and others export them."""

import logging
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path, PureWindowsPath
from typing import Annotated
from urllib.parse import unquote

import numpy as np
from pycocotools import mask as coco_masks
from pydantic import BaseModel, Field, PositiveInt

from nnunetv2_swinmamba.errors import InputError, some_of
from nnunetv2_swinmamba.files.formats.frames import MAX_PIXELS, OVER_THE_LIMIT
from nnunetv2_swinmamba.files.json_files import read_json_as

logger = logging.getLogger(__name__)

_FAR_OUTSIDE = 100_000  # pixels; drawing an edge takes memory in proportion to its length
_LEAST_COORDINATES = 6  # pycocotools would take four for a box
_UPLOAD_PREFIX = re.compile(r"[0-9a-f]{8}(-|__)")  # Label Studio puts it before each name
_Coordinate = Annotated[float, Field(gt=-_FAR_OUTSIDE, lt=_FAR_OUTSIDE)]


class _Image(BaseModel):
    id: int | str
    file_name: str
    # Label Studio knows the size only of what was annotated.
    height: PositiveInt | None = None
    width: PositiveInt | None = None


class _RunLengths(BaseModel):
    size: tuple[int, int]
    counts: str | list[int]


class _Annotation(BaseModel):
    image_id: int | str
    category_id: int
    segmentation: list[list[_Coordinate]] | _RunLengths | None = None

    @property
    def shapes(self) -> Sequence[list[float] | _RunLengths]:
        """Nothing for a box, a point or a line."""
        if isinstance(self.segmentation, _RunLengths):
            return [self.segmentation]
        return [polygon for polygon in self.segmentation or [] if len(polygon) >= _LEAST_COORDINATES]


class _Category(BaseModel):
    id: int
    name: str


class _Content(BaseModel):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category]


class CocoLabels:
    """Each image's label goes by a path below the COCO file, such as `labels.json/p1/a.png`.

    Args:
        file: The COCO file.
        ignored_categories: Those that count as not drawn.
        image_names: The names of the image files. Any other name loses the prefix that an upload gave it.

    Raises:
        InputError: The file is damaged or contradicts itself.
    """

    def __init__(
        self, file: Path, ignored_categories: Collection[str] = (), image_names: Collection[str] = ()
    ) -> None:
        content = read_json_as(file, _Content)
        self._images = {file / _listed_path(image.file_name, image_names): image for image in content.images}
        path_of = {image.id: path for path, image in self._images.items()}
        if len(path_of) != len(content.images):
            raise InputError(f"{file}: lists an image's name or id twice")
        self.name_of = {category.id: category.name for category in content.categories}
        self._shapes: dict[Path, dict[str, list]] = {path: defaultdict(list) for path in self._images}
        boxed = set()
        for annotation in content.annotations:
            if annotation.image_id not in path_of or annotation.category_id not in self.name_of:
                raise InputError(f"{file}: has an annotation of an image or category that it does not list")
            path = path_of[annotation.image_id]
            category = self.name_of[annotation.category_id]
            if not annotation.shapes:
                boxed.add(path.name)
            elif category not in ignored_categories:
                self._shapes[path][category] += annotation.shapes
        if boxed:
            logger.warning(
                "Passed over boxes, points or lines, which outline nothing, in %s", some_of(sorted(boxed))
            )
        self.categories = {category for shapes in self._shapes.values() for category in shapes}  # those drawn

    @property
    def paths(self) -> list[Path]:
        """The images on which anything was drawn. No other has a label."""
        return self.paths_with(self.categories)

    def paths_with(self, categories: Collection[str]) -> list[Path]:
        """The images on which any of these categories was drawn."""
        return [path for path, shapes in self._shapes.items() if shapes.keys() & categories]

    def read_classes(self, path: Path, categories: Sequence[str]) -> np.ndarray:
        """uint8 (H, W), which counts the categories from 1. Where two overlap, the later one lies on top."""
        masks = [self.read_mask(path, category) for category in categories]
        return np.select(masks[::-1], list(np.arange(len(masks), 0, -1, dtype=np.uint8)))

    def read_mask(self, path: Path, category: str | None = None) -> np.ndarray:
        """bool (H, W): what was drawn of one category, or of all together."""
        image = self._images[path]
        if not (image.height and image.width):
            raise InputError(f"{path}: has annotations, but no height and width")
        if image.height * image.width > MAX_PIXELS:
            raise InputError(f"{path}: {OVER_THE_LIMIT}")
        size = image.height, image.width
        drawn = self._shapes[path]
        shapes = [shape for name in drawn if category in (None, name) for shape in drawn[name]]
        if shapes and all(isinstance(shape, list) and max(shape) <= 1 for shape in shapes):
            raise InputError(f"{path}: its coordinates run from 0 to 1, but COCO's are in pixels")
        try:
            encoded = [_encoded(shape, size) for shape in shapes]
        except ValueError as error:
            raise InputError(f"{path}: has a damaged annotation ({error})") from error
        return coco_masks.decode(coco_masks.merge(encoded)).astype(bool) if shapes else np.zeros(size, bool)


def _listed_path(file_name: str, image_names: Collection[str]) -> Path:
    """From either kind of slash, and without a drive, a root or a way up."""
    listed = PureWindowsPath(file_name)
    if listed.name not in image_names and (prefix := _UPLOAD_PREFIX.match(listed.name)):
        return Path(unquote(listed.name[prefix.end() :]))  # an upload's folder is the server's
    return Path(*(part for part in listed.parts if part not in (listed.anchor, "..")))


def _encoded(shape: list[float] | _RunLengths, size: tuple[int, int]) -> dict:
    if isinstance(shape, list):
        if len(shape) % 2:
            raise ValueError("a polygon has an odd number of coordinates")
        return coco_masks.frPyObjects([shape], *size)[0]
    if shape.size != size:
        raise ValueError("its size is not the image's")
    runs = _decompressed(shape.counts) if isinstance(shape.counts, str) else shape.counts
    # Where runs end early, pycocotools leaves whatever was in memory.
    if sum(runs) != size[0] * size[1] or min(runs) < 0:
        raise ValueError(f"its run lengths add up to {sum(runs)} pixels, not {size[0] * size[1]}")
    return coco_masks.frPyObjects({"size": size, "counts": runs}, *size)


def _decompressed(text: str) -> list[int]:
    """Each letter from "0" on has five bits of a signed number, lowest first, and a sixth if more follow."""
    runs: list[int] = []
    for letters in re.findall(r"[P-o]*[0-O]", text):
        digits = [(ord(letter) - ord("0")) % 32 for letter in letters]
        if digits[-1] >= 16:
            digits[-1] -= 32
        number = sum(digit * 32**place for place, digit in enumerate(digits))
        runs.append(number + runs[-2] if len(runs) > 2 else number)  # later runs are differences
    return runs
