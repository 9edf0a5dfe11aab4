import torch
from torch import Tensor, nn


@torch.compiler.disable
def _check_logits(network: nn.Module, inputs: tuple[Tensor, ...], logits: Tensor) -> None:
    if not network.training and not logits.isfinite().all():
        raise FloatingPointError(
            "The network's output is not finite: its weights or its input hold NaN, or overflow."
        )


def refuse_non_finite_predictions(network: nn.Module) -> nn.Module:
    """nnU-Net's predictor would turn NaN into an empty mask and report success."""
    network.register_forward_hook(_check_logits)
    return network
