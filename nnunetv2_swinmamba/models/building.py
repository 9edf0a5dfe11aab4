"""From a configuration of a plans file to its network."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn

from nnunetv2_swinmamba.models.settings import NETWORK_CLASS, RECORD_KEY, Settings, recorded_settings
from nnunetv2_swinmamba.network.downscale import enlarge, shrink
from nnunetv2_swinmamba.network.finite import require_finite
from nnunetv2_swinmamba.network.local_contrast import local_contrast
from nnunetv2_swinmamba.network.unet import SWinMambaUNet


class StockUNet(nn.Module):
    """One of nnU-Net's U-Nets, with its own `state_dict`, and with SWinMambaUNet's first and last step."""

    def __init__(self, network: Any, uses_local_contrast: bool, downscale: int) -> None:
        super().__init__()
        self.encoder, self.decoder = network.encoder, network.decoder
        self.uses_local_contrast, self.downscale = uses_local_contrast, downscale
        # Several GPUs would wait for the gradients of the heads for deep supervision.
        self.decoder.seg_layers[:-1].requires_grad_(False)

    def forward(self, images: Tensor) -> Tensor:
        seen = shrink(images, self.downscale)
        logits = self.decoder(self.encoder(local_contrast(seen) if self.uses_local_contrast else seen))
        logits = enlarge(logits, self.downscale)[..., : images.shape[-2], : images.shape[-1]]
        if not self.training:
            require_finite(logits)
        return logits


def build_network(configuration: Mapping[str, Any], inputs: int, outputs: int) -> nn.Module:
    """The network that the configuration describes, with one output."""
    architecture = configuration["architecture"]
    if architecture["network_class_name"] == NETWORK_CLASS:
        arguments = recorded_settings(configuration).network_arguments()
        return SWinMambaUNet(inputs, outputs, check_finite=True, **arguments)

    from nnunetv2.utilities.get_network_from_plans import get_network_from_plans

    stock = get_network_from_plans(
        architecture["network_class_name"], architecture["arch_kwargs"], architecture["_kw_requires_import"],
        inputs, outputs, deep_supervision=False,
    )  # fmt: skip
    settings = recorded_settings(configuration) if RECORD_KEY in configuration else Settings()
    return StockUNet(stock, settings.local_contrast, settings.downscale)
