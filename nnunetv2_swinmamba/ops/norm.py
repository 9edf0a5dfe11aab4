"""Instance normalisation and the activation after it, in plain PyTorch."""

import torch
import torch.nn.functional as F
from torch import Tensor

EPSILON = 1e-5
LEAKY_SLOPE = 0.01


def instance_norm(features: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """(batch, C, H, W) -> the same shape."""
    precise = features.to(torch.promote_types(features.dtype, torch.float32))
    variance, mean = torch.var_mean(precise, (2, 3), keepdim=True, correction=0)
    scale = weight[:, None, None] * (variance + EPSILON).rsqrt()
    return ((precise - mean) * scale + bias[:, None, None]).to(features.dtype)


def normalise_and_activate(features: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """For prediction. A fast back end may overwrite `features`."""
    return F.leaky_relu(instance_norm(features, weight, bias), LEAKY_SLOPE)
