"""OCTA-500: en-face projections of OCT angiography, with labels of the large vessels."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from dataset_conversion.published import opened_sources, pick_files
from dataset_conversion.raw_dataset import Case, write_dataset
from nnunetv2_swinmamba.errors import InputError
from nnunetv2_swinmamba.files.images import read_image
from nnunetv2_swinmamba.files.masks import read_mask

SUBJECTS = {"6mm": range(10001, 10301), "3mm": range(10301, 10501)}
PROJECTIONS = tuple(f"{scan}({slab})" for scan in ("OCTA", "OCT") for slab in ("ILM_OPL", "FULL", "OPL_BM"))

_REFERENCE = "Li et al., Medical Image Analysis 2024, doi:10.1016/j.media.2024.103092"
_AVASCULAR_ZONE = 100  # the first release draws it into the vessel labels


def convert_octa500(
    sources: Sequence[Path],
    dataset_id: int,
    *,
    field: str = "6mm",
    projection: str = "OCTA(ILM_OPL)",
    folds: int = 5,
    overwrite: bool = False,
) -> Path:
    """Either release. `sources` may be several, since the current one ships its labels apart."""
    if field not in SUBJECTS or projection not in PROJECTIONS:
        raise InputError(f"OCTA-500 has the fields {list(SUBJECTS)} and the projections {list(PROJECTIONS)}")
    subjects = list(map(str, SUBJECTS[field]))
    expectation = (
        f"OCTA-500's {field} part has the images {subjects[0]}.bmp to {subjects[-1]}.bmp in a folder "
        f"{projection}, and labels of the same names in a folder GT_LargeVessel or GroundTruth. Its authors "
        "release it on request: https://ieee-dataport.org/open-access/octa-500"
    )
    with opened_sources(sources, expectation) as files:
        label_files = _in_folder(files, "GT_LargeVessel") or _in_folder(files, "GroundTruth")
        wanted = [("images", _in_folder(files, projection), subjects), ("labels", label_files, subjects)]
        images, labels = pick_files(wanted, sources, expectation)
        return write_dataset(
            list(map(Case, subjects, images, labels, subjects)),
            dataset_id,
            f"OCTA500_{field}_{projection.replace('(', '_').rstrip(')')}",
            sources=sources,
            folds=folds,
            overwrite=overwrite,
            reference=_REFERENCE,
            read_label=_read_large_vessels,
        )


def _in_folder(files: Sequence[Path], name: str) -> list[Path]:
    def letters(text: str) -> str:  # copies differ in spaces, brackets and case
        return re.sub("[^a-z]", "", text.lower())

    return [path for path in files if letters(path.absolute().parent.name) == letters(name)]


def _read_large_vessels(path: Path) -> np.ndarray:
    label = read_image(path)
    has_zone = label.ndim == 2 and set(np.unique(label)) - {0, 255} == {_AVASCULAR_ZONE}
    return label == 255 if has_zone else read_mask(path)
