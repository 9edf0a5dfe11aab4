"""What lies beside a mask: arteries and veins, the disc, the avascular zone. Each is a PNG for a frame."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from PIL import Image

from nnunetv2_swinmamba.errors import InputError
from nnunetv2_swinmamba.files.alignment import aligned
from nnunetv2_swinmamba.files.formats import open_frames
from nnunetv2_swinmamba.files.geometry import Geometry
from nnunetv2_swinmamba.files.images import canonical_image, split_alpha, to_display
from nnunetv2_swinmamba.files.masks import mask_in
from nnunetv2_swinmamba.files.names import absolute
from nnunetv2_swinmamba.results.pictures import encoded, mask_as_png
from nnunetv2_swinmamba.results.records import ANATOMY, LAYERS, MASKS, UNEDITED, Frame
from nnunetv2_swinmamba.vessels.anatomy import ARTERY, UNSURE, VEIN, Anatomy

Layers = dict[str, np.ndarray]  # by their folders' names
_ENDINGS = (".png", ".tif", ".tiff", ".gif", ".bmp", ".jpg", ".nii.gz", ".nrrd")
_BLACK_RED_BLUE_GREEN = (0, 0, 0, 255, 0, 0, 0, 0, 255, 0, 255, 0)
_BRIGHT = 128


def layers_of(anatomy: Anatomy, labels: np.ndarray) -> Layers:
    """What `predict` keeps of a model's answer."""
    layers = {name: pixels for name in ANATOMY if (pixels := getattr(anatomy, name)) is not None}
    if "artery_vein" in layers:
        layers[UNEDITED] = labels > 0
        layers["artery_vein"] = _painted_onto(layers[UNEDITED], layers["artery_vein"])
    return layers


def as_png(name: str, pixels: np.ndarray) -> bytes:
    """A region is white, in the 8 bits that every editor takes. Arteries and veins have a palette."""
    if name not in ("artery_vein", UNEDITED):
        return mask_as_png(pixels * np.uint8(255))
    picture = Image.fromarray(pixels)
    if name == "artery_vein":
        picture.putpalette(_BLACK_RED_BLUE_GREEN)
    return encoded(picture, ".png")


def read_layers(folder: Path, frame: Frame, names: Iterable[str] = LAYERS, below: Path = Path()) -> Layers:
    """Those that are there. Raises InputError, which names the file."""
    layers = {}
    for name in names:
        files = (folder / name / below / f"{frame.name}{ending}" for ending in _ENDINGS)
        if (folder / name).is_dir() and (file := next(filter(Path.exists, files), None)):
            with open_frames(file) as frames:
                pixels = layer_in(frames.only(), name, is_ours=bool(frame.layers.get(name)))
                (layers[name],) = aligned(iter([pixels]), frames.geometry, Geometry((1, *frame.shape)))
    return layers


def layers_beside(mask: Path, frame: Frame) -> Layers:
    """For anyone's file in or below a folder masks/. The frame learns which layers it should have."""
    mask = absolute(mask)
    masks = next((folder for folder in mask.parents if folder.name == MASKS), None)
    if masks is None:
        return {}
    frame.layers = {name: "" for name in ANATOMY if (masks.parent / name).is_dir()} | frame.layers
    return read_layers(masks.parent, frame, below=mask.parent.relative_to(masks))


def layer_in(pixels: np.ndarray, name: str, is_ours: bool = False) -> np.ndarray:
    """Red is artery, blue is vein, and any other colour is unsure. In grey, they are their numbers."""
    if name != "artery_vein":
        return mask_in(pixels, is_ours)
    values, alpha = split_alpha(pixels)
    if values.ndim == 3:
        red, green, blue = (channel >= _BRIGHT for channel in to_display(canonical_image(values)).T)
        values = (red | green | blue).T * np.uint8(UNSURE)
        values[(red & ~green & ~blue).T] = ARTERY
        values[(blue & ~green & ~red).T] = VEIN
    elif np.any((values > UNSURE) & (values != 255)):
        raise InputError("has greys. Arteries are red or 1, veins blue or 2, and the rest green or 3")
    is_opaque = alpha > alpha.max() / 2 if alpha is not None and alpha.any() else True
    return np.ascontiguousarray(np.minimum(values, UNSURE) * is_opaque, np.uint8)


def combined(frame: Frame, labels: np.ndarray, layers: Layers) -> tuple[np.ndarray, Anatomy]:
    """The vessels and the anatomy that are measured.

    A vessel that was added or erased in either the mask or artery_vein is added or erased. Where no record
    has the unedited vessels, the mask alone says where they are.
    """
    classes = layers.get("artery_vein")
    if classes is not None and (differs := (labels > 0) != (classes > 0)).any():
        if UNEDITED in layers:
            labels = np.where(differs & ((labels > 0) == layers[UNEDITED]), classes > 0, labels)
        classes = _painted_onto(labels > 0, classes)
    return labels, Anatomy(
        artery_vein=classes,
        disc=layers.get("disc"),
        fovea=frame.fovea,
        avascular_zone=layers.get("avascular_zone"),
        gradable=frame.gradable_mask(),
    )


def _painted_onto(vessels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    return (classes + (classes == 0) * np.uint8(UNSURE)) * vessels
