"""What every back end is given, and what it provides."""

from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor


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
