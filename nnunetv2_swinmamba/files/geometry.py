"""A file's grid of pixels: how large they are, and where they lie."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from nnunetv2_swinmamba.files.spacing import Spacing

# DICOM and ITK count to the patient's left and back, and NIfTI to the right and front.
LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])


@dataclass(frozen=True)
class Geometry:
    """It holds plain values and nothing about the patient, so that it can be kept as JSON.

    Attributes:
        shape: Frames, rows and columns, upright.
        spacing: The pixel's size, if it is known.
        frame_step: Millimetres from one frame to the next, if they are slices.
        affine: From (column, row, frame, 1) to NIfTI's space in millimetres, if the file gives a place.
        orientation: The EXIF orientation by which the stored pixels are turned upright.
        nifti_fields: A NIfTI file's own header fields on its grid, for its masks to have the same.
    """

    shape: tuple[int, int, int]
    spacing: Spacing | None = None
    frame_step: float | None = None
    affine: list[list[float]] | None = None
    orientation: int = 1
    nifti_fields: dict[str, Any] = field(default_factory=dict)

    @property
    def size(self) -> str:
        """For messages."""
        frames, rows, columns = self.shape
        return f"{columns}×{rows} pixels" + (f" in {frames} frames" if frames > 1 else "")

    def with_pixel_size(self, millimetres: float | None) -> "Geometry":
        """With the user's size, if any. Where the file gives only a pixel's shape, that is its width."""
        if millimetres is None:
            return self
        spacing = Spacing.given(millimetres)
        if self.spacing and self.spacing.origin == "aspect":
            spacing = spacing._replace(rows=millimetres * self.spacing.rows / self.spacing.columns)
        return replace(self, spacing=spacing)

    def calibrated_affine(self) -> np.ndarray:
        """The affine at the size of `spacing`. A picture without a place lies where 3D Slicer puts it."""
        affine = np.array(self.affine or LPS_TO_RAS @ np.diag([1, 1, self.frame_step or 1, 1]))
        if self.spacing and self.spacing.unit == "mm":
            sides = np.array([self.spacing.columns, self.spacing.rows])
            affine[:, :2] *= sides / np.linalg.norm(affine[:, :2], axis=0)
        return affine


def affine_of(steps: np.ndarray, corner: np.ndarray) -> list[list[float]] | None:
    """An affine from the steps to the next column, row and frame, or None if they span no plane.

    A step to the next frame that is NaN or stays in the plane becomes the plane's normal.
    """
    across, down, onward = steps
    normal = np.cross(across, down)
    if not (normal.any() and np.isfinite([normal, corner]).all()):
        return None
    if not abs(normal @ onward) > 0:
        onward = normal / np.linalg.norm(normal)
    return [*np.column_stack([across, down, onward, corner]).tolist(), [0.0, 0.0, 0.0, 1.0]]
