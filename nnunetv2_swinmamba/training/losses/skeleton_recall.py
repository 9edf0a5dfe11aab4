"""Skeleton Recall (Kirchhoff et al., ECCV 2024): a missed thin vessel costs as much as a missed thick one.

The augmentation workers append the centre lines to the target as extra channels, and the loss takes
them off again.
"""

from typing import Any

import numpy as np
import torch
from batchgeneratorsv2.transforms.base.basic_transform import BasicTransform
from nnunetv2.utilities.label_handling.label_handling import LabelManager
from skimage.morphology import skeletonize
from torch import Tensor, nn

_SHARE_OF_A_THIN_VESSEL = 0.3  # in soft labels; at a half, those under a pixel wide would break


class AppendCentreLines(BasicTransform):
    def __init__(self, labels: LabelManager) -> None:
        super().__init__()
        self.labels = labels

    def apply(self, data_dict: dict[str, Any], **params: Any) -> dict[str, Any]:
        target = data_dict["segmentation"]
        if self.labels.has_regions:
            masks = list(target[: len(self.labels.foreground_regions)].bool())
        elif target.is_floating_point():
            masks = [target[0] > _SHARE_OF_A_THIN_VESSEL]
        else:
            masks = [target[0] == label for label in self.labels.foreground_labels]
        lines = torch.from_numpy(np.stack([skeletonize(mask.numpy()) for mask in masks]))
        return {**data_dict, "segmentation": torch.cat([target, lines.to(target.dtype)])}


class WithSkeletonRecall(nn.Module):
    def __init__(self, loss: nn.Module, weight: float, labels: LabelManager) -> None:
        super().__init__()
        self.loss = loss
        self.weight = weight
        self.has_regions = labels.has_regions
        self.target_channels = 1
        if labels.has_regions:
            self.target_channels = len(labels.foreground_regions) + labels.has_ignore_label

    def forward(self, logits: Tensor, target: Tensor) -> Tensor:
        loss = self.loss(logits, target[:, : self.target_channels])
        lines = target[:, self.target_channels :].float()
        if lines.shape[1] == 0:  # validation batches
            return loss
        probabilities = logits.float().sigmoid() if self.has_regions else logits.float().softmax(1)[:, 1:]
        missed = ((1 - probabilities) * lines).sum((0, 2, 3)) / lines.sum((0, 2, 3)).clamp_min(1)
        return loss + self.weight * missed.mean()
