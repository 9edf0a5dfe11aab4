"""The reference's sampling around the CUDA kernels of mamba-ssm and causal-conv1d."""

from functools import partial

import torch
import torch.nn.functional as F
from causal_conv1d import causal_conv1d_fn
from mamba_ssm.ops.selective_scan_interface import selective_scan_fn
from torch import Tensor

from nnunetv2_swinmamba.ops import reference
from nnunetv2_swinmamba.ops.interface import Backend, MambaWeights, scan_weights

STATES_PER_CHUNK = 2**28  # more than the reference takes, since these kernels store no state for each token


def mamba(tokens: Tensor, weights: MambaWeights) -> Tensor:
    """As reference.mamba. The kernels take (batch, channels, T), contiguous in T."""
    projected = F.linear(tokens, weights.in_proj).mT
    with torch.autocast(tokens.device.type, enabled=False):
        x, gate = (half.contiguous().float() for half in projected.chunk(2, 1))
        conv_weight, conv_bias, x_proj, dt_proj, dt_bias, A, D = (
            weight.float().contiguous() for weight in scan_weights(weights)
        )
        u = causal_conv1d_fn(x, conv_weight, conv_bias, activation="silu")
        low_rank_step, B, C = (x_proj @ u).split([dt_proj.shape[1], A.shape[1], A.shape[1]], 1)
        raw_step, B, C = (part.contiguous() for part in (dt_proj @ low_rank_step, B, C))
        y = selective_scan_fn(u, raw_step, A, B, C, D, z=gate, delta_bias=dt_bias, delta_softplus=True)
        return F.linear(y.mT.to(weights.out_proj.dtype), weights.out_proj)


BACKEND = Backend(
    "mamba-ssm",
    partial(reference.bidirectional_mamba, layer=mamba),
    partial(reference.aggregate_strings, layer=mamba, states_per_chunk=STATES_PER_CHUNK),
)
