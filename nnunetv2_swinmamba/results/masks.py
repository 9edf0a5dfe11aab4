"""The masks on disk, which people may have edited. In memory, they are class numbers in uint8."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from nnunetv2_swinmamba.files.classes import Classes, numbered
from nnunetv2_swinmamba.files.geometry import Geometry
from nnunetv2_swinmamba.files.labels import read_label_frames
from nnunetv2_swinmamba.results.records import LAYERS, Record


def as_stored(labels: np.ndarray, record: Record) -> np.ndarray:
    """One class is white, so that it shows. But 3D Slicer takes a NIfTI label's value for its number."""
    return labels if len(record.outputs) > 1 or record.file_format == "nifti" else labels * np.uint8(255)


def read_file(path: Path, record: Record, classes: Classes | None = None) -> Iterator[np.ndarray]:
    """The masks in the file that holds all of the record's frames, however an editor has saved it.

    `classes` are those that it was painted with since, in place of the record's.
    """
    if not classes and len(record.outputs) > 1:
        classes = numbered(record.classes)
    grid = Geometry((1, *record.frames[0].shape)) if record.file_format == "png" else record.grid
    for labels in read_label_frames(path, classes, onto=grid, is_ours=True):
        yield labels.astype(np.uint8, order="C")


def by_file(record: Record) -> dict[str, Record]:
    """For each of its mask files, the record with only that file's frames."""
    if record.frames and record.file_format != "png":
        return {record.masks()[0]: record}
    return {record.mask_of(frame): record.model_copy(update={"frames": [frame]}) for frame in record.frames}


def read_masks(folder: Path, record: Record) -> Iterator[np.ndarray | None]:
    """A mask for each frame, or None where its file is gone."""
    for file, part in by_file(record).items():
        yield from read_file(folder / file, part) if (folder / file).exists() else [None] * len(part.frames)


def pixel_digest(labels: np.ndarray) -> str:
    return hashlib.sha256(np.ascontiguousarray(labels).data).hexdigest()


def file_digests(folder: Path, record: Record) -> dict[str, str]:
    """Of those of its masks and layers that exist, even if somebody else put them there."""
    layers = [frame.path_of(layer) for frame in record.frames for layer in LAYERS]
    present = (file for file in record.masks() + layers if (folder / file).exists())
    return {file: hashlib.sha256((folder / file).read_bytes()).hexdigest() for file in present}


def is_untouched(folder: Path, record: Record) -> bool:
    """Whether nobody has saved, added or removed one of its masks or layers since they were written."""
    return file_digests(folder, record) == record.file_digests
