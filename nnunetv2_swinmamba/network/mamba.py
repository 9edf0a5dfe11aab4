import math

import torch
from torch import nn

from nnunetv2_swinmamba.ops.interface import MambaWeights

CONVOLUTION_WIDTH = 4
SMALLEST_STEP, LARGEST_STEP = 1e-3, 1e-1


class MambaParameters(nn.Module):
    """A Mamba-1 layer's parameters, with mamba-ssm's names, shapes and initialisation.

    The back ends do the computing, since they fuse it with sampling.
    """

    def __init__(self, channels: int, inner: int, states: int) -> None:
        super().__init__()
        rank = math.ceil(channels / 16)
        self.in_proj = nn.Linear(channels, 2 * inner, bias=False)
        self.conv1d = nn.Conv1d(inner, inner, CONVOLUTION_WIDTH, groups=inner)
        self.x_proj = nn.Linear(inner, rank + 2 * states, bias=False)
        self.dt_proj = nn.Linear(rank, inner)  # torch's default weights, ±rank^-0.5, are also mamba-ssm's
        step = torch.empty(inner).uniform_(math.log(SMALLEST_STEP), math.log(LARGEST_STEP)).exp()
        self.dt_proj.bias = nn.Parameter(step.expm1().log())  # the inverse of softplus
        self.A_log = nn.Parameter(torch.arange(1.0, states + 1).log().repeat(inner, 1))
        self.D = nn.Parameter(torch.ones(inner))
        self.out_proj = nn.Linear(inner, channels, bias=False)

    def weights(self) -> MambaWeights:
        assert self.conv1d.bias is not None
        return MambaWeights(
            in_proj=self.in_proj.weight,
            conv_weight=self.conv1d.weight.squeeze(1),
            conv_bias=self.conv1d.bias,
            x_proj=self.x_proj.weight,
            dt_proj=self.dt_proj.weight,
            dt_bias=self.dt_proj.bias,
            A=-self.A_log.to(torch.promote_types(self.A_log.dtype, torch.float32)).exp(),
            D=self.D,
            out_proj=self.out_proj.weight,
        )
