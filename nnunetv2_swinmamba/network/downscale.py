"""Running a network on a smaller image, so that it sees more around wide vessels for the same cost."""

import torch.nn.functional as F
from torch import Tensor


def shrink(images: Tensor, factor: int) -> Tensor:
    """The mean of each square of that side. The last row and column of squares may be cut short."""
    return images if factor == 1 else F.avg_pool2d(images, factor, ceil_mode=True)


def enlarge(logits: Tensor, factor: int) -> Tensor:
    return logits if factor == 1 else F.interpolate(logits.float(), scale_factor=factor, mode="bilinear")
