"""Masks of several classes, such as arteries and veins."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageColor
from scipy.spatial import KDTree

from nnunetv2_swinmamba.errors import InputError
from nnunetv2_swinmamba.files.formats import open_frames
from nnunetv2_swinmamba.files.formats.frames import Frames, upright
from nnunetv2_swinmamba.files.images import canonical_image, split_alpha, to_display

# From each name to its value or its colour in the files. The classes count from 1 in this order.
Classes = Mapping[str, int | tuple[int, ...]]

MOST_CLASSES = 254
_NEAR = 64  # in 8-bit colour: how far JPEG or another palette may move a colour
_MOST_FOREIGN = 0.002  # share of the marked pixels
_MOST_OF_ONE_BLEND = 0.05  # likewise
_BLACK = (0, 0, 0)
_WHITE = (255, 255, 255)


def parse_classes(text: str) -> Classes:
    """From "artery=1,vein=2" or "artery=#ff0000,vein=blue". Bare names count from 1."""
    classes: dict[str, int | tuple[int, ...]] = {}
    for number, entry in enumerate(text.split(","), 1):
        name, _, value = (part.strip() for part in entry.partition("="))
        if not name or name in classes or name in ("background", "ignore"):
            raise InputError(f"--classes: {name!r} cannot name a class. Write them as artery=1,vein=2")
        try:
            classes[name] = (
                int(value or number) if re.fullmatch(r"\d*", value) else ImageColor.getrgb(value)[:3]
            )
        except ValueError:
            raise InputError(
                f"--classes: {value!r} is neither a number nor a colour such as #ff0000"
            ) from None
    values = list(classes.values())
    if len(set(values)) < len(values) or len(set(map(type, values))) > 1 or {0, _BLACK} & set(values):
        raise InputError(
            "--classes: give each class its own number, or each its own colour. 0 and black are background"
        )
    if len(values) > MOST_CLASSES:
        raise InputError(f"--classes: there may be at most {MOST_CLASSES}")
    return classes


def numbered(names: Sequence[str]) -> Classes:
    return {name: number for number, name in enumerate(names, 1)}


def read_classes(path: Path, classes: Classes) -> np.ndarray:
    """uint8 (H, W): 0 for the background, and the classes' numbers. Raises InputError at any other value."""
    with open_frames(path) as frames:
        return frames._replace(arrays=class_frames(path, frames, classes)).only()


def class_frames(path: Path, frames: Frames, classes: Classes) -> Iterator[np.ndarray]:
    """The classes' numbers in each frame of the open file at `path`."""
    are_numbers = isinstance(next(iter(classes.values())), int)
    may_have_palette = frames.length == 1 and path.suffix.lower() in (".png", ".gif", ".bmp")
    for frame in frames.arrays:
        if are_numbers and may_have_palette and split_alpha(frame)[0].ndim == 3:
            with Image.open(path) as picture:
                if picture.mode == "P":  # labelling tools store class numbers as a palette's indices
                    frame = upright(np.asarray(picture), frames.geometry.orientation)
        yield classes_in(frame, classes)


def classes_in(frame: np.ndarray, classes: Classes) -> np.ndarray:
    values, alpha = split_alpha(frame)
    wanted = list(classes.values())
    if isinstance(wanted[0], tuple):
        if values.ndim == 3 or values.max() > len(wanted):
            return _by_colour(to_display(canonical_image(values)), alpha, np.array(wanted))
        wanted = list(range(1, len(wanted) + 1))  # numbers, as nnU-Net writes its predictions
    if values.ndim == 3:
        raise InputError("is in colour, but --classes gives numbers. Give colours, as in artery=#ff0000")
    labels = np.select([values == value for value in wanted], np.arange(1, len(wanted) + 1, dtype=np.uint8))
    if (strays := values[(labels == 0) & (values != 0)]).size:
        raise InputError(f"has values that belong to no class: {', '.join(map(str, np.unique(strays)[:8]))}")
    return labels


def _by_colour(colours: np.ndarray, alpha: np.ndarray | None, palette: np.ndarray) -> np.ndarray:
    """The nearest colour. Those that are near none must be few, and lie on edges."""
    if alpha is not None and alpha.any():
        colours[alpha <= alpha.max() / 2] = _BLACK
    white, black = (
        (np.abs(colours[::4, ::4] - np.array(ground)).max(2) < _NEAR).sum() for ground in (_WHITE, _BLACK)
    )
    is_on_paper = white > black and _WHITE not in map(tuple, palette)
    packed = colours.astype(np.int32) @ np.array([1 << 16, 1 << 8, 1], np.int32)
    distinct, index = np.unique(packed, return_inverse=True)
    known = np.vstack([_WHITE if is_on_paper else _BLACK, palette])
    distinct = distinct[:, None] >> [16, 8, 0] & 255
    distances, nearest = KDTree(known).query(distinct)
    labels = nearest.astype(np.uint8)[index].reshape(packed.shape)
    if (is_far := distances > _NEAR).any():
        # A soft edge is a blend of two known colours. Another class is not, or it fills an area.
        strays = distinct[is_far]
        counts = np.bincount(index.ravel())[is_far]
        is_foreign = _distance_to_blends(strays, known) > _NEAR
        marked = np.count_nonzero(((nearest > 0) | is_far)[index])
        if counts[is_foreign].sum() > _MOST_FOREIGN * marked or counts.max() > _MOST_OF_ONE_BLEND * marked:
            commonest = ("#{:02x}{:02x}{:02x}".format(*colour) for colour in strays[np.argsort(-counts)[:3]])
            raise InputError(
                f"has colours that belong to no class: {', '.join(commonest)}. Name them in --classes"
            )
    return labels


def _distance_to_blends(colours: np.ndarray, known: np.ndarray) -> np.ndarray:
    shares = np.linspace(0, 1, 9)[:, None, None, None]
    return KDTree((shares * known + (1 - shares) * known[:, None]).reshape(-1, 3)).query(colours)[0]
