import torch
from torch import Tensor


def require_finite(logits: Tensor) -> None:
    """nnU-Net's predictor would turn NaN into an empty mask and report success."""
    if (
        not (torch.compiler.is_compiling() and torch.onnx.is_in_onnx_export())
        and not logits.sum(dtype=torch.float32).isfinite()
    ):
        raise FloatingPointError(
            "The network's output is not finite: its weights or its input hold NaN, or overflow."
        )
