"""The settings that follow from the data, where nobody has chosen them."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from nnunetv2.training.dataloading.nnunet_dataset import infer_dataset_class
from scipy.ndimage import distance_transform_edt
from skimage.morphology import skeletonize
from torch import distributed

from nnunetv2_swinmamba.files.dataset_json import read_dataset_json
from nnunetv2_swinmamba.files.json_files import parse_as
from nnunetv2_swinmamba.models.settings import Settings, parse_settings

# All in the pixels that the network sees.
_LARGEST_FOR_LOCAL_CONTRAST = 1500  # in larger photographs, it would take wide vessels for background
_LEAST_THIN_CALIBRE = 2
_LEAST_SIDE = 224  # a little under the crop, since nnU-Net cuts off black borders
_DOWNSCALES = (4, 2)
_MANY_CASES = 500
_MEASURED_CASES, _THIN_SHARE = 16, 0.25


class TrainingData:
    """Facts about the preprocessed cases, read when first needed. They are the same for every fold."""

    def __init__(self, preprocessed: Path, configuration: Mapping[str, Any]) -> None:
        self._preprocessed = preprocessed
        self._folder = preprocessed / configuration["data_identifier"]
        self.cases = sorted(file.stem for file in self._folder.glob("*.pkl"))

    @cached_property
    def thin_calibre(self) -> float:
        """The calibre that a quarter of the centre line is below, in the thinnest class. 0 without labels."""
        if not self.cases:
            return 0
        stored = infer_dataset_class(str(self._folder))(str(self._folder))
        ignored = read_dataset_json(self._preprocessed).labels.get("ignore")
        calibres: dict[int, list[float]] = {}
        for case in self.cases[:: math.ceil(len(self.cases) / _MEASURED_CASES)]:
            slices = np.asarray(stored.load_case(case)[1][0])
            labels = slices[len(slices) // 2]
            for number in set(np.unique(labels[labels > 0])) - {ignored}:
                mask = labels == number
                calibres.setdefault(number, []).extend(
                    2 * distance_transform_edt(mask)[skeletonize(mask)] - 1
                )
        return min((float(np.quantile(each, _THIN_SHARE)) for each in calibres.values() if each), default=0)


def training_devices() -> int:
    """How many share each batch, under nnU-Net's -num_gpus. Each needs a crop."""
    return distributed.get_world_size() if distributed.is_available() and distributed.is_initialized() else 1


def median_size(configuration: Mapping[str, Any]) -> list[float]:
    key = "median_image_size_in_voxels"
    return parse_as(list[float], configuration.get(key), f'"{key}" in the plans')


def settings_for(configuration: Mapping[str, Any], data: TrainingData, chosen: Mapping[str, Any]) -> Settings:
    """What was `chosen`, and for the rest what suits the data."""
    settings = parse_settings(chosen)
    side = min(median_size(configuration))
    is_colour = len(configuration["normalization_schemes"]) == 3
    downscale = settings.downscale
    if "downscale" not in chosen and not is_colour:  # its gain is known for angiograms only
        downscale = _downscale_for(data, min(side, settings.patch_size) if "patch_size" in chosen else side)
    suited: dict[str, Any] = {
        "downscale": downscale,
        "patch_size": downscale * Settings.patch_size,
        "batch_size": training_devices(),
    }
    # Colour pictures are taken for fundus photographs. Both settings help there, and not on angiograms.
    if is_colour:
        suited |= {"skeleton_recall": 0.2, "local_contrast": side / downscale <= _LARGEST_FOR_LOCAL_CONTRAST}
    # Whole images show where the vessels usually lie, and this many show every pose that occurs.
    crop = settings.patch_size if "patch_size" in chosen else suited["patch_size"]
    if len(data.cases) >= _MANY_CASES and max(median_size(configuration)) <= crop:
        suited |= {"augmentation": "upright", "oversampling": 0.0}
    return replace(settings, **{field: value for field, value in suited.items() if field not in chosen})


def _downscale_for(data: TrainingData, side: float) -> int:
    """The largest that still fills the network's crop, and leaves the thin vessels visible."""
    for factor in _DOWNSCALES:
        if side / factor >= _LEAST_SIDE and data.thin_calibre / factor >= _LEAST_THIN_CALIBRE:
            return factor
    return 1
