"""Fig. 2: the U-Net, with SWinMamba blocks in its encoder."""

from collections import OrderedDict
from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from nnunetv2_swinmamba.network.architecture import Architecture, Variant
from nnunetv2_swinmamba.network.block import RasterBlock, SWinMambaBlock
from nnunetv2_swinmamba.network.norm import InstanceNorm


def _convolutions(input_channels: int, channels: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(input_channels, channels, 3, stride, padding=1, bias=False),
        InstanceNorm(channels),
        nn.LeakyReLU(),  # not in place: on the view that the norm returns, that makes autograd copy
        nn.Conv2d(channels, channels, 3, padding=1, bias=False),
        InstanceNorm(channels),
        nn.LeakyReLU(),
    )


class SWinMambaUNet(nn.Module):
    """(batch, input_channels, H, W) -> logits (batch, num_classes, H, W), for any H and W.

    `variant` picks a row of the paper's Table 2; `options` are the other fields of `Architecture`.
    """

    def __init__(self, input_channels: int, num_classes: int, variant: Variant = "full", **options: Any):
        super().__init__()
        self.architecture = architecture = Architecture(variant, **options)
        widths = architecture.widths
        block = RasterBlock if variant == "m1" else SWinMambaBlock
        self.encoder = nn.ModuleList()
        for stage, (incoming, width) in enumerate(pairwise((input_channels, *widths))):
            layers = _convolutions(incoming, width, stride=2 if stage else 1)
            if variant != "baseline" and stage in architecture.block_stages:
                layers.append(block(width, architecture))
            self.encoder.append(layers)
        self.upsamplers = nn.ModuleList(
            nn.ConvTranspose2d(coarse, fine, 2, stride=2) for coarse, fine in pairwise(widths[::-1])
        )
        self.decoder = nn.ModuleList(_convolutions(2 * width, width) for width in widths[-2::-1])
        # nnU-Net's -pretrained_weights skips layers of this name, so the classes may change.
        self.head = nn.Sequential(OrderedDict(seg_layers=nn.Conv2d(widths[0], num_classes, 1)))

    def forward(self, images: Tensor) -> Tensor:
        if self.architecture.output_norm or self.architecture.variant == "baseline":
            return self._logits(images)
        with torch.autocast(images.device.type, enabled=False):  # such blocks' outputs overflow float16
            return self._logits(images)

    def _logits(self, images: Tensor) -> Tensor:
        height, width = images.shape[-2:]
        multiple = self.architecture.size_multiple
        least_width = 2 ** len(self.encoder)  # the last stage needs two pixels to normalise
        right = -width % multiple if width >= least_width else least_width - width + -least_width % multiple
        padded = F.pad(images, (0, right, 0, -height % multiple))
        # Channels last is what the blocks need, and the faster layout for convolutions.
        features = padded.clone(memory_format=torch.channels_last)
        skips = []
        for stage in self.encoder:
            features = stage(features)
            skips.append(features)
        skips.pop()
        for upsampler, stage in zip(self.upsamplers, self.decoder, strict=True):
            features = stage(torch.cat([upsampler(features), skips.pop()], 1))
        return self.head(features)[..., :height, :width].contiguous()
