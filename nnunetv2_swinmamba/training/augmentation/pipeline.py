"""nnU-Net's training transforms, adapted to the settings."""

from typing import Any

import numpy as np
import torch
from batchgeneratorsv2.transforms.base.basic_transform import BasicTransform
from batchgeneratorsv2.transforms.spatial.spatial import SpatialTransform
from batchgeneratorsv2.transforms.utils.compose import ComposeTransforms
from batchgeneratorsv2.transforms.utils.random import RandomTransform
from nnunetv2.utilities.label_handling.label_handling import LabelManager

from nnunetv2_swinmamba.models.settings import Settings
from nnunetv2_swinmamba.training.augmentation.devices import AddLettering, AddShutter, Compress, LoseDetail
from nnunetv2_swinmamba.training.augmentation.photographs import (
    AddLesions,
    AddSpots,
    ChangeColour,
    ChangeLight,
)
from nnunetv2_swinmamba.training.losses.skeleton_recall import AppendCentreLines
from nnunetv2_swinmamba.training.soft_labels import MoveWithShares

# Above 1 shrinks. Most cameras take a wider angle than CHASE-DB1's 30°, which makes their vessels thinner.
SCALES = {"photograph": (0.9, 1.7), "varied": (0.6, 1.5), "angiogram": (0.7, 1.4)}
UPRIGHT = ("upright", "angiogram")
_PHOTOGRAPH_CHANGES = [(AddSpots, 0.5), (ChangeLight, 0.4), (ChangeColour, 0.6)]
_DEVICE_CHANGES = [(LoseDetail, 0.25), (AddShutter, 0.12), (AddLettering, 0.1), (Compress, 0.2)]
# In order, each with the share of the crops that it changes.
_ADDED_CHANGES: dict[str, list[tuple[type[BasicTransform], float]]] = {
    "photograph": _PHOTOGRAPH_CHANGES,
    "varied": [(AddLesions, 0.2), *_PHOTOGRAPH_CHANGES, *_DEVICE_CHANGES],
    "angiogram": [(ChangeLight, 0.3), *_DEVICE_CHANGES],
}


class SeedTorchFromNumpy(BasicTransform):
    """nnU-Net reseeds NumPy in each forked worker but not torch, so all would draw the same changes."""

    def apply(self, data_dict: dict[str, Any], **params: Any) -> dict[str, Any]:
        torch.default_generator.manual_seed(int(np.random.randint(2**63 - 1, dtype=np.int64)))
        return data_dict


def adapt_transforms(
    stock: ComposeTransforms, settings: Settings, labels: LabelManager, label_steps: int | None = None
) -> BasicTransform:
    transforms = list(stock.transforms)
    spatial = next(transform for transform in transforms if isinstance(transform, SpatialTransform))
    if settings.augmentation == "geometric":
        # In two dimensions, nnU-Net's RandomTransforms are exactly its changes of intensity.
        transforms = [transform for transform in transforms if not isinstance(transform, RandomTransform)]
        spatial.p_rotation, spatial.p_scaling = 0.5, 0
    if settings.augmentation in SCALES:
        spatial.p_rotation, spatial.p_scaling = 0.5, 0.6
        spatial.scaling = SCALES[settings.augmentation]
        after_crop = transforms.index(spatial) + 1
        transforms[after_crop:after_crop] = [
            RandomTransform(change(), share) for change, share in _ADDED_CHANGES[settings.augmentation]
        ]
    if label_steps:
        transforms[transforms.index(spatial)] = MoveWithShares(spatial, label_steps)
    if settings.skeleton_recall:
        transforms.append(AppendCentreLines(labels))
    return ComposeTransforms([SeedTorchFromNumpy(), *transforms])
