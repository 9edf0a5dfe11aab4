from torch import Tensor


def require_finite(logits: Tensor) -> None:
    """nnU-Net's predictor would turn NaN into an empty mask and report success."""
    if not logits.isfinite().all():
        raise FloatingPointError(
            "The network's output is not finite: its weights or its input hold NaN, or overflow."
        )
