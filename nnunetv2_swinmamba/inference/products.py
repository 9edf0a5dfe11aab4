"""From an image to the files and facts that `predict` keeps of it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nnunetv2_swinmamba.errors import InputError
from nnunetv2_swinmamba.files.mask_notes import NOTES_KEY, MaskNotes, packed
from nnunetv2_swinmamba.files.prediction_record import MASKS_FOLDER, MaskFacts
from nnunetv2_swinmamba.files.spacing import Spacing
from nnunetv2_swinmamba.files.stamps import stamped_png
from nnunetv2_swinmamba.inference.drawing import draw_windows, overlay
from nnunetv2_swinmamba.inference.segmenter import Finding, Segmenter
from nnunetv2_swinmamba.vessels import outputs


class Frame(NamedTuple):
    name: str
    image: np.ndarray
    spacing: Spacing | None
    stamp: str
    missing_kinds: list[str]


class Products(NamedTuple):
    files: dict[str, bytes]  # by kind
    facts: MaskFacts | None


def measured_stamp(stamp: str, spacing: Spacing | None) -> str:
    """Measurements also depend on the size of a pixel."""
    return " ".join(map(str, (stamp, *(spacing or ()))))


def products_of(segmenter: Segmenter, frames: Sequence[Frame], force: bool) -> list[Products]:
    """Nothing is computed for a frame that has all its files."""
    findings = iter(segmenter.examine([frame.image for frame in frames if frame.missing_kinds], force))
    return [
        _products(segmenter, frame, next(findings)) if frame.missing_kinds else Products({}, None)
        for frame in frames
    ]


def _products(segmenter: Segmenter, frame: Frame, finding: Finding) -> Products:
    mask, field, has_classes = finding.mask, finding.view.field, len(segmenter.classes) > 1
    notes = MaskNotes(
        shape=mask.shape,
        classes=segmenter.classes if has_classes else [],
        spacing=frame.spacing,
        outline=field.outline.tolist() if field else [],
        rim=field.rim if field else 0,
        added=packed(finding.added),
    )
    facts = MaskFacts(
        scale=round(finding.view.zoom, 4),
        confidence=round(finding.confidence, 4),
        doubts=finding.doubts,
        vessel_share=np.count_nonzero(mask) / mask.size,
    )
    pictures = {
        "overlays": lambda: overlay(frame.image, mask, finding.added),
        "probabilities": lambda: _sixteen_bits(finding.probabilities),
        "windows": lambda: draw_windows(segmenter, frame.image, finding),
    }
    files = {
        kind: stamped_png(pictures[kind](), frame.stamp) for kind in frame.missing_kinds if kind in pictures
    }
    if MASKS_FOLDER in frame.missing_kinds:
        pixels = mask if has_classes else mask * np.uint8(255)
        files[MASKS_FOLDER] = stamped_png(pixels, frame.stamp, {NOTES_KEY: notes.model_dump_json()})
    if {outputs.GRAPHS, outputs.PICTURES} & set(frame.missing_kinds):
        try:
            measured = outputs.measure_classes(mask, notes)
        except InputError as error:
            facts.doubts.append(f"not measured: the mask {error}")
        else:
            facts.measurements = outputs.image_rows(measured)
            files |= outputs.saved_files(
                measured, mask, frame.image, measured_stamp(frame.stamp, frame.spacing)
            )
    return Products(files, facts)


def _sixteen_bits(probabilities: np.ndarray) -> np.ndarray:
    """Several classes stand side by side, without the background."""
    plane = probabilities if probabilities.ndim == 2 else np.hstack(list(probabilities[1:]))
    return np.rint(plane * np.iinfo(np.uint16).max).astype(np.uint16)
