"""A reward for strings that follow vessels. The paper has none, and without it they hardly bend."""

from collections.abc import Mapping

import torch
import torch.nn.functional as F
from nnunetv2.utilities.label_handling.label_handling import LabelManager
from torch import Tensor

from nnunetv2_swinmamba.ops.interface import Strings
from nnunetv2_swinmamba.ops.patches import window_corners

_BLUR_SIDE, _BLURS = 3, 2  # in pixels of the feature map: a window feels a vessel from this far


def any_vessel(target: Tensor, labels: LabelManager) -> Tensor:
    """nnU-Net's target -> float (batch, 1, H, W), which is 1 on every foreground class."""
    if target.is_floating_point():  # soft labels
        return target[:, :1]
    if labels.has_regions:
        return target[:, : len(labels.foreground_regions)].amax(1, keepdim=True).float()
    return ((target[:, :1] > 0) & (target[:, :1] <= max(labels.foreground_labels))).float()


def guiding_loss(strings_by_stage: Mapping[int, Strings], vessels: Tensor) -> Tensor:
    """One minus the mean cover of the stages."""
    return 1 - torch.stack([cover(*entry, vessels) for entry in strings_by_stage.items()]).mean()


def cover(stage: int, strings: Strings, vessels: Tensor) -> Tensor:
    """The blurred label under the windows' centres, for the strings whose own patch holds vessel."""
    nearness = F.max_pool2d(vessels, 2**stage, ceil_mode=True)
    height, width = (strings.window * patches for patches in strings.drift.shape[1:3])
    nearness = F.pad(nearness, (0, width - nearness.shape[3], 0, height - nearness.shape[2]))
    weights = F.avg_pool2d(nearness, strings.window)[:, 0]
    for _ in range(_BLURS):
        nearness = F.avg_pool2d(nearness, _BLUR_SIDE, stride=1, padding=_BLUR_SIDE // 2)
    rows, columns = (window_corners(strings) + strings.window / 2).unbind(-1)
    places = 2 * torch.stack([columns / width, rows / height], -1) - 1
    under_centres = F.grid_sample(nearness, places.flatten(1, 2).flatten(2, 3), align_corners=False)
    return (under_centres.mean(-1).view_as(weights) * weights).sum() / weights.sum().clamp_min(1e-6)
