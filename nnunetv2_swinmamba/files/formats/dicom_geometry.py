"""The size and place of a DICOM file's pixels (PS3.3 10.7 and C.7.6.2)."""

import math
from collections import defaultdict
from contextlib import suppress

import numpy as np
from pydicom import Dataset

from nnunetv2_swinmamba.files.geometry import LPS_TO_RAS, Geometry, affine_of
from nnunetv2_swinmamba.files.spacing import Origin, Spacing, stated_length

_SAME_IN_ALL_FRAMES = 0.01  # relative


class _Attributes:
    """Enhanced objects keep them in functional groups: for all frames, or for each."""

    def __init__(self, dataset: Dataset) -> None:
        self._holders = defaultdict(list, {keyword: [dataset] for keyword in dataset.dir()})
        for name in ("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"):
            macros = (macro for group in dataset.get(name) or [] for macro in group if macro.VR == "SQ")
            for item in (item for macro in macros for item in macro.value):
                for keyword in item.dir():
                    self._holders[keyword].append(item)

    def each(self, keyword: str, count: int) -> np.ndarray:
        """(places where it stands, count). One row of NaN if it is absent or malformed."""
        with suppress(ValueError, TypeError):
            values = [holder.get(keyword) for holder in self._holders[keyword]]
            if values := [value for value in values if value not in (None, "")]:
                return np.array(values, float).reshape(len(values), count)
        return np.full((1, count), math.nan)

    def common(self, keyword: str, count: int = 1) -> np.ndarray:
        """(count,), and NaN unless all frames agree."""
        values = self.each(keyword, count)
        return values[0] if np.allclose(values, values[0], _SAME_IN_ALL_FRAMES) else values[0] * math.nan


def dicom_geometry(dataset: Dataset, shape: tuple[int, int, int]) -> Geometry:
    """The grid, with the size in the patient wherever the file gives it."""
    attributes = _Attributes(dataset)
    rows, columns = attributes.common("PixelSpacing", 2)
    across, down = attributes.each("ImageOrientationPatient", 6)[0].reshape(2, 3)
    positions = attributes.each("ImagePositionPatient", 3)
    if len(positions) == shape[0] > 1:
        onward = (positions[-1] - positions[0]) / (len(positions) - 1)
        frame_step = np.linalg.norm(onward)
    else:
        (frame_step,) = attributes.common("SpacingBetweenSlices")
        onward = np.cross(across, down) * frame_step
    to_ras = LPS_TO_RAS[:3, :3]
    return Geometry(
        shape=shape,
        spacing=_spacing(attributes),
        frame_step=stated_length(abs(float(frame_step))),
        affine=affine_of(np.array([across * columns, down * rows, onward]) @ to_ras, positions[0] @ to_ras),
    )


def _spacing(attributes: _Attributes) -> Spacing | None:
    calibrated = attributes.common("PixelSpacing", 2)
    detector = attributes.common("ImagerPixelSpacing", 2)
    film = attributes.common("NominalScannedPixelSpacing", 2)
    is_only_a_copy = np.allclose(calibrated, detector) or np.allclose(calibrated, film)
    aspect = attributes.common("PixelAspectRatio", 2)
    with np.errstate(all="ignore"):  # equipment writes 0 for unknown
        (stated_factor,) = attributes.common("EstimatedRadiographicMagnificationFactor")
        (to_detector,) = attributes.common("DistanceSourceToDetector")
        (to_patient,) = attributes.common("DistanceSourceToPatient")
        distance_factor = to_detector / to_patient
        magnification = next((factor for factor in (stated_factor, distance_factor) if factor > 1), math.nan)
        best_first: list[tuple[np.ndarray, Origin]] = [
            (calibrated * (math.nan if is_only_a_copy else 1), "file"),
            (attributes.common("ObjectPixelSpacingInCenterOfBeam", 2), "file"),
            (detector / magnification, "magnification"),
            (detector, "detector"),
            (film, "film"),
            (aspect / aspect.min(), "aspect"),
        ]
    spacings = (Spacing.stated(rows, columns, origin) for (rows, columns), origin in best_first)
    return next(filter(None, spacings), None)
