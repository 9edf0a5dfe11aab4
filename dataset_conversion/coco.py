"""Labels in a COCO file, as CVAT, Label Studio and others export them."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path, PureWindowsPath
from typing import Annotated

import numpy as np
from pycocotools import mask as coco_masks
from pydantic import BaseModel, Field, NonNegativeInt, PositiveInt

from nnunetv2_swinmamba.errors import InputError
from nnunetv2_swinmamba.files.formats.frames import MAX_PIXELS, OVER_THE_LIMIT
from nnunetv2_swinmamba.files.json_files import read_json_as

_FAR_OUTSIDE = 100_000  # pixels; drawing an edge takes memory in proportion to its length
_LEAST_COORDINATES = 6  # pycocotools would take four for a box
_Coordinate = Annotated[float, Field(gt=-_FAR_OUTSIDE, lt=_FAR_OUTSIDE)]


class _Image(BaseModel):
    id: int | str
    file_name: str
    height: PositiveInt
    width: PositiveInt


class _RunLengths(BaseModel):
    size: tuple[int, int]
    counts: str | list[NonNegativeInt]


class _Annotation(BaseModel):
    image_id: int | str
    category_id: int
    segmentation: Annotated[list[list[_Coordinate]], Field(min_length=1)] | _RunLengths


class _Category(BaseModel):
    id: int
    name: str


class _Content(BaseModel):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category]


class CocoLabels:
    """Each image's label goes by a path below the COCO file, such as `labels.json/p1/a.png`."""

    def __init__(self, file: Path, ignored_categories: Collection[str] = ()) -> None:
        content = read_json_as(file, _Content)
        # Either kind of slash, and no drive or root.
        self._images = {
            file.joinpath(*(name := PureWindowsPath(image.file_name)).parts[bool(name.anchor) :]): image
            for image in content.images
        }
        ids = {image.id for image in self._images.values()}
        if len(ids) != len(content.images):
            raise InputError(f"{file}: lists an image's name or id twice")
        self.name_of = name_of = {category.id: category.name for category in content.categories}
        self.categories: set[str] = set()  # those in use
        self._annotations = defaultdict(list)
        for annotation in content.annotations:
            if annotation.image_id not in ids or annotation.category_id not in name_of:
                raise InputError(f"{file}: has an annotation of an image or category that it does not list")
            if name_of[annotation.category_id] not in ignored_categories:
                self.categories.add(name_of[annotation.category_id])
                self._annotations[annotation.image_id].append(annotation)

    @property
    def paths(self) -> list[Path]:
        return list(self._images)

    def read_classes(self, path: Path, categories: Sequence[str]) -> np.ndarray:
        """uint8 (H, W), which counts the categories from 1. Where two overlap, the later one lies on top."""
        masks = [self.read_mask(path, category) for category in categories]
        return np.select(masks[::-1], list(np.arange(len(masks), 0, -1, dtype=np.uint8)))

    def read_mask(self, path: Path, category: str | None = None) -> np.ndarray:
        """bool (H, W): the image's annotations of one category, or all together."""
        image = self._images[path]
        size = image.height, image.width
        if image.height * image.width > MAX_PIXELS:
            raise InputError(f"{path}: {OVER_THE_LIMIT}")
        try:
            shapes = [
                shape
                for annotation in self._annotations[image.id]
                if category in (None, self.name_of[annotation.category_id])
                for shape in _encoded(annotation.segmentation, size)
            ]
            return (
                coco_masks.decode(coco_masks.merge(shapes)).astype(bool) if shapes else np.zeros(size, bool)
            )
        except ValueError as error:
            raise InputError(f"{path}: has a damaged annotation ({error})") from error


def _encoded(outline: list[list[float]] | _RunLengths, size: tuple[int, int]) -> list[dict]:
    if isinstance(outline, list):
        polygons = [polygon for polygon in outline if len(polygon) >= _LEAST_COORDINATES]
        if any(len(polygon) % 2 for polygon in polygons):
            raise ValueError("a polygon has an odd number of coordinates")
        return coco_masks.frPyObjects(polygons, *size) if polygons else []
    runs = outline.model_dump()
    encoded = runs if isinstance(outline.counts, str) else coco_masks.frPyObjects(runs, *size)
    if outline.size != size:
        raise ValueError("its size is not the image's")
    # Decoding checks the lengths, and merging does not.
    return [coco_masks.encode(coco_masks.decode(encoded))]
