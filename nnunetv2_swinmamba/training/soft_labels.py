"""Labels that hold the share of each pixel that is vessel, so that a shrunk vessel keeps its true width.

nnU-Net stores whole numbers, so a prepared data set counts the share in steps.
"""

from typing import Any

import torch.nn.functional as F
from batchgeneratorsv2.transforms.base.basic_transform import BasicTransform, SegOnlyTransform
from torch import Tensor, nn

_SMOOTHING = 1e-5  # as in nnU-Net's Dice


class MoveWithShares(BasicTransform):
    """Turns and scales the shares like the image, where nnU-Net would keep each pixel's likeliest label."""

    def __init__(self, spatial: BasicTransform, steps: int) -> None:
        super().__init__()
        self.spatial = spatial
        self.steps = steps

    def apply(self, data_dict: dict[str, Any], **params: Any) -> dict[str, Any]:
        shares = data_dict["segmentation"].clamp_min(0) / self.steps  # -1 is beyond the image
        moved = self.spatial(image=data_dict["image"], regression_target=shares)
        return {"image": moved["image"], "segmentation": moved["regression_target"]}


class RoundShares(SegOnlyTransform):
    """For nnU-Net's pseudo Dice."""

    def __init__(self, steps: int) -> None:
        super().__init__()
        self.steps = steps

    def _apply_to_segmentation(self, segmentation: Tensor, **params: Any) -> Tensor:
        return (2 * segmentation > self.steps).to(segmentation.dtype)


class SoftLabelLoss(nn.Module):
    """nnU-Net's cross-entropy and Dice, in a form that is least where the probabilities equal the shares.

    The usual soft Dice is least where they are 0 or 1. On hard labels, the two forms agree.
    """

    def forward(self, logits: Tensor, target: Tensor) -> Tensor:
        log_odds = logits[:, 1].float() - logits[:, 0].float()
        shares = target[:, 0].float()
        probabilities = log_odds.sigmoid()
        total = probabilities.sum() + shares.sum() + _SMOOTHING
        dice = 1 - (probabilities - shares).abs().sum() / total
        return F.binary_cross_entropy_with_logits(log_odds, shares) - dice
