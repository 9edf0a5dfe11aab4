"""Fig. 2: the U-Net, with SWinMamba blocks in its encoder."""

from collections import OrderedDict
from contextlib import nullcontext
from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from nnunetv2_swinmamba.network.architecture import Architecture, Variant, round_up
from nnunetv2_swinmamba.network.block import RasterBlock, SWinMambaBlock
from nnunetv2_swinmamba.network.downscale import enlarge, shrink
from nnunetv2_swinmamba.network.finite import require_finite
from nnunetv2_swinmamba.network.local_contrast import LEAST_SIDE, local_contrast
from nnunetv2_swinmamba.network.norm import InstanceNorm
from nnunetv2_swinmamba.network.trained_with import TrainedWith
from nnunetv2_swinmamba.ops.backends import backend_for
from nnunetv2_swinmamba.ops.interface import Strings
from nnunetv2_swinmamba.ops.norm import LEAKY_SLOPE


class _Stage(nn.Sequential):
    """Two convolutions, each with its norm and activation. The encoder may append a block."""

    def __init__(self, input_channels: int, channels: int, stride: int = 1) -> None:
        super().__init__(
            nn.Conv2d(input_channels, channels, 3, stride, padding=1, bias=False),
            InstanceNorm(channels),
            nn.LeakyReLU(LEAKY_SLOPE),  # not in place: on the view that the norm returns, autograd would copy
            nn.Conv2d(channels, channels, 3, padding=1, bias=False),
            InstanceNorm(channels),
            nn.LeakyReLU(LEAKY_SLOPE),
        )

    def forward(self, features: Tensor) -> tuple[Tensor, Strings | None]:
        strings, is_fused = None, not torch.is_grad_enabled()
        for layer in self:
            if isinstance(layer, SWinMambaBlock | RasterBlock):
                features, strings = layer(features)
            elif is_fused and isinstance(layer, InstanceNorm):
                features = backend_for(features.device).normalise_and_activate(
                    features, layer.weight, layer.bias
                )
            elif not (is_fused and isinstance(layer, nn.LeakyReLU)):
                features = layer(features)
        return features, strings


class _Classifier(nn.Conv2d):
    def __init__(self, channels: int, classes: int, architecture: Architecture) -> None:
        super().__init__(channels, classes, 1)
        # Here, because nnU-Net's -pretrained_weights demands every other key, and older weights lack it.
        self.trained_with = TrainedWith(architecture)


class SWinMambaUNet(nn.Module):
    """SWinMamba (Zhao, Liu and Zhang, arXiv 2507.01323). It needs no nnU-Net, and takes images of any size.

    Args:
        input_channels: 1 for grey images and 3 for colour, or any other number.
        num_classes: The number of logits for each pixel.
        variant: The row of the paper's Table 2: "full", "baseline", "m1", "m2" or "m3".
        check_finite: In evaluation mode, raise FloatingPointError instead of returning NaN.
        **options: The other fields of `Architecture`, such as `widths` or `local_contrast`.

    Example:
        >>> network = SWinMambaUNet(input_channels=3, num_classes=2)
        >>> network(torch.randn(1, 3, 300, 400)).shape
        torch.Size([1, 2, 300, 400])
    """

    def __init__(
        self,
        input_channels: int,
        num_classes: int,
        variant: Variant = "full",
        *,
        check_finite: bool = False,
        **options: Any,
    ) -> None:
        super().__init__()
        self.architecture = architecture = Architecture(variant, **options)
        self.check_finite = check_finite
        widths = architecture.widths
        block = RasterBlock if variant == "m1" else SWinMambaBlock
        self.encoder = nn.ModuleList()
        for stage, (incoming, width) in enumerate(pairwise((input_channels, *widths))):
            layers = _Stage(incoming, width, stride=2 if stage else 1)
            if variant != "baseline" and stage in architecture.block_stages:
                layers.append(block(width, architecture))
            self.encoder.append(layers)
        coarse_to_fine = widths[::-1]
        self.upsamplers = nn.ModuleList(
            nn.ConvTranspose2d(coarse, fine, 2, stride=2) for coarse, fine in pairwise(coarse_to_fine)
        )
        self.decoder = nn.ModuleList(_Stage(2 * width, width) for width in coarse_to_fine[1:])
        # nnU-Net's -pretrained_weights skips layers of this name, so the classes may change.
        self.head = nn.Sequential(OrderedDict(seg_layers=_Classifier(widths[0], num_classes, architecture)))

    def forward(
        self, images: Tensor, with_strings: bool = False
    ) -> Tensor | tuple[Tensor, dict[int, Strings]]:
        """Z-scored images (batch, input_channels, H, W) -> logits (batch, num_classes, H, W).

        `with_strings` also returns where each block's windows lay, by the block's stage.
        """
        height, width = images.shape[-2:]
        images = shrink(images, self.architecture.downscale)
        if self.architecture.local_contrast:
            margins: list[Any] = [
                0,
                torch.sym_max(0, LEAST_SIDE - images.shape[-1]),
                0,
                torch.sym_max(0, LEAST_SIDE - images.shape[-2]),
            ]
            images = local_contrast(F.pad(images, margins))
        overflows_float16 = self.architecture.variant != "baseline" and not self.architecture.output_norm
        with torch.autocast(images.device.type, enabled=False) if overflows_float16 else nullcontext():
            logits, strings = self._logits(self._padded(images))
        logits = enlarge(logits, self.architecture.downscale)[..., :height, :width].contiguous()
        if self.check_finite and not self.training:
            require_finite(logits)
        return (logits, strings) if with_strings else logits

    def _padded(self, images: Tensor) -> Tensor:
        height, width = images.shape[-2:]
        multiple = self.architecture.size_multiple // self.architecture.downscale
        least_width = 2 ** len(self.encoder)  # the last stage needs two pixels to normalise
        right = round_up(torch.sym_max(width, least_width), multiple) - width
        below = round_up(height, multiple) - height
        # Channels last is what the blocks need, and the faster layout for convolutions.
        return F.pad(images, (0, right, 0, below)).clone(memory_format=torch.channels_last)

    def _logits(self, features: Tensor) -> tuple[Tensor, dict[int, Strings]]:
        skips, strings_by_stage = [], {}
        for number, stage in enumerate(self.encoder):
            features, strings = stage(features)
            skips.append(features)
            if strings is not None:
                strings_by_stage[number] = strings
        skips.pop()
        for upsampler, stage in zip(self.upsamplers, self.decoder, strict=True):
            features, _ = stage(torch.cat([upsampler(features), skips.pop()], 1))
        return self.head(features), strings_by_stage
