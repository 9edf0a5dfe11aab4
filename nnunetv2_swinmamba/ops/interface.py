"""What every back end is given, and what it provides."""

from collections.abc import Callable
from typing import List, NamedTuple  # noqa: UP035

from torch import Tensor

from nnunetv2_swinmamba.ops.norm import normalise_and_activate

Tensors = List[Tensor]  # noqa: UP006 - in an operator's signature, torch 2.6 does not know `list`


class ScanWeights(NamedTuple):
    """A Mamba's weights between its input and output projections. Shapes are as in MambaWeights."""

    conv_weight: Tensor
    conv_bias: Tensor
    x_proj: Tensor
    dt_proj: Tensor
    dt_bias: Tensor
    A: Tensor
    D: Tensor


class MambaWeights(NamedTuple):
    in_proj: Tensor  # (2D, C): the scanned branch, then the gate
    conv_weight: Tensor  # (D, K)
    conv_bias: Tensor  # (D,)
    x_proj: Tensor  # (R + 2N, D): step size, B, C
    dt_proj: Tensor  # (D, R)
    dt_bias: Tensor  # (D,)
    A: Tensor  # (D, N), negative
    D: Tensor  # (D,)
    out_proj: Tensor  # (C, D)


def scan_weights(mamba: MambaWeights) -> ScanWeights:
    # A function, by names: torch.compile before 2.9 cannot slice a named tuple.
    return ScanWeights(
        mamba.conv_weight, mamba.conv_bias, mamba.x_proj, mamba.dt_proj, mamba.dt_bias, mamba.A, mamba.D
    )


class Strings(NamedTuple):
    """Where the windows lie. Window l is `stride * (l - L // 2)` pixels along its string's axis from the
    patch, and `drift[..., l]` pixels across it. The centre window is the patch: its drift is 0."""

    drift: Tensor  # (batch, h, w, axis, L), never half precision
    window: int  # s
    stride: int  # α


class Backend(NamedTuple):
    name: str
    # (tokens, forward, backward) -> tokens; see reference.bidirectional_mamba
    bidirectional_mamba: Callable[[Tensor, MambaWeights, MambaWeights], Tensor]
    # (features, strings, forward, backward, spectral) -> patches; see reference.aggregate_strings
    aggregate_strings: Callable[[Tensor, Strings, MambaWeights, MambaWeights, bool], Tensor]
    # torch.compile would unroll the others' loops over tokens or chunks, which takes it hours.
    traceable: bool = False
    normalise_and_activate: Callable[[Tensor, Tensor, Tensor], Tensor] = normalise_and_activate
