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
from nnunetv2_swinmamba.network.lean import LeanMerge, LeanStage
from nnunetv2_swinmamba.network.local_contrast import LEAST_SIDE, lean_contrast, local_contrast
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
    """Each feature gives the logits of the pixels that it stands for."""

    def __init__(self, channels: int, classes: int, architecture: Architecture) -> None:
        super().__init__(channels, classes * architecture.first_stride**2, 1)
        self.pixels_across = architecture.first_stride
        # Here, because nnU-Net's -pretrained_weights demands every other key, and older weights lack it.
        self.trained_with = TrainedWith(architecture)

    def forward(self, features: Tensor) -> Tensor:
        return F.pixel_shuffle(super().forward(features), self.pixels_across)


class SWinMambaUNet(nn.Module):
    """SWinMamba (Zhao, Liu and Zhang, arXiv 2507.01323). It needs no nnU-Net, and takes images of any size.

    Args:
        input_channels: 1 for grey images and 3 for colour, or any other number.
        num_classes: The number of logits for each pixel.
        variant: The row of the paper's Table 2: "full", "baseline", "m1", "m2" or "m3".
        check_finite: In evaluation mode, raise FloatingPointError instead of returning NaN.
        **options: The other fields of `Architecture`, such as `body="lean"` or `local_contrast`.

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
        self.is_lean = architecture.body == "lean"
        widths = architecture.widths
        block = RasterBlock if variant == "m1" else SWinMambaBlock
        self.encoder = nn.ModuleList()
        for stage, (incoming, width) in enumerate(pairwise((input_channels, *widths))):
            stride = 2 if stage else architecture.first_stride
            kernel = 3 if stage else stride + 2  # centred on the pixels that a feature stands for
            layers = (
                LeanStage(incoming, width, stride, kernel)
                if self.is_lean
                else _Stage(incoming, width, stride)
            )
            if variant != "baseline" and stage in architecture.block_stages:
                layers.append(block(width, architecture))
            self.encoder.append(layers)
        steps_up = list(pairwise(widths[::-1]))
        if self.is_lean:
            self.decoder = nn.ModuleList(LeanMerge(coarse, fine) for coarse, fine in steps_up)
        else:
            self.upsamplers = nn.ModuleList(
                nn.ConvTranspose2d(coarse, fine, 2, stride=2) for coarse, fine in steps_up
            )
            self.decoder = nn.ModuleList(_Stage(2 * fine, fine) for _, fine in steps_up)
        # nnU-Net's -pretrained_weights skips layers of this name, so the classes may change.
        self.head = nn.Sequential(OrderedDict(seg_layers=_Classifier(widths[0], num_classes, architecture)))

    def forward(
        self, images: Tensor, with_strings: bool = False
    ) -> Tensor | tuple[Tensor, dict[int, Strings]]:
        """Z-scored images (batch, input_channels, H, W) -> logits (batch, num_classes, H, W).

        `with_strings` also returns where each block's windows lay, by the block's stage.
        """
        height, width = images.shape[-2:]
        images = self._first_input(shrink(images, self.architecture.downscale))
        overflows_float16 = self.architecture.variant != "baseline" and not self.architecture.output_norm
        with torch.autocast(images.device.type, enabled=False) if overflows_float16 else nullcontext():
            logits, strings = self._logits(images)
        logits = enlarge(logits, self.architecture.downscale)[..., :height, :width].contiguous()
        if self.check_finite and not self.training:
            require_finite(logits)
        return (logits, strings) if with_strings else logits

    def _first_input(self, images: Tensor) -> Tensor:
        if not self.architecture.local_contrast:
            images = self._padded(images)
        elif self.is_lean:
            images = lean_contrast(self._padded(images))
        else:
            below: Any = torch.sym_max(0, LEAST_SIDE - images.shape[-2])
            right: Any = torch.sym_max(0, LEAST_SIDE - images.shape[-1])
            images = self._padded(local_contrast(F.pad(images, (0, right, 0, below))))
        # Channels last is what the blocks need, and the faster layout for convolutions.
        return images.clone(memory_format=torch.channels_last)

    def _padded(self, images: Tensor) -> Tensor:
        height, width = images.shape[-2:]
        multiple = self.architecture.size_multiple // self.architecture.downscale
        least_width = 2 ** len(self.encoder)  # the last stage needs two pixels to normalise
        right = round_up(torch.sym_max(width, least_width), multiple) - width
        below = round_up(height, multiple) - height
        return F.pad(images, (0, right, 0, below))

    def _logits(self, features: Tensor) -> tuple[Tensor, dict[int, Strings]]:
        skips, strings_by_stage = [], {}
        for number, stage in enumerate(self.encoder):
            features, strings = stage(features)
            skips.append(features)
            if strings is not None:
                strings_by_stage[number] = strings
        skips.pop()
        for step, stage in enumerate(self.decoder):
            if self.is_lean:
                features = stage(features, skips.pop())
            else:
                features, _ = stage(torch.cat([self.upsamplers[step](features), skips.pop()], 1))
        return self.head(features), strings_by_stage
