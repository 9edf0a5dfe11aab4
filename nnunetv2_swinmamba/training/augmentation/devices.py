"""Augmentation for what devices and their export do to a picture: blur, noise, shutters, lettering, JPEG."""

import io
import math
import string
from typing import Any

import numpy as np
import torch
from batchgeneratorsv2.transforms.base.basic_transform import BasicTransform, ImageOnlyTransform
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage
from torch import Tensor

from nnunetv2_swinmamba.training.augmentation.draws import one_of, uniform

_BLUR, _GRAIN = (0.0, 1.8), (0.0, 1.0)  # standard deviations, in pixels
_MOST_NOISE = 0.15  # of the crop's standard deviation
_JPEG_QUALITIES = range(25, 90)
_SHUTTER_RADIUS = (0.5, 8)  # in sides of the crop; the largest are nearly straight
_SHUTTER_DISTANCE = (0.15, 0.5)  # of its edge from the crop's centre, likewise
_SHUTTER_SOFTNESS = (0.3, 3)  # pixels
_BRIGHT_SHUTTERS, _BRIGHT_LETTERING = 0.2, 0.75  # shares
_LINES, _LETTERS, _LETTER_HEIGHT = range(1, 5), range(2, 16), range(7, 28)
_ALPHABET = string.ascii_letters + string.ascii_uppercase + 2 * string.digits + "  .:/-"


class LoseDetail(ImageOnlyTransform):
    """Poor focus, and then a sensor's noise."""

    def _apply_to_image(self, img: Tensor, **params: Any) -> Tensor:
        blurred = ndimage.gaussian_filter(img.numpy(), uniform(*_BLUR), axes=(1, 2))
        noise = ndimage.gaussian_filter(torch.randn(img.shape).numpy(), uniform(*_GRAIN), axes=(1, 2))
        return torch.from_numpy(blurred + noise / noise.std() * uniform(0, _MOST_NOISE) * blurred.std())


class Compress(ImageOnlyTransform):
    def _apply_to_image(self, img: Tensor, **params: Any) -> Tensor:
        low = img.min()
        span = (img.max() - low).clamp_min(1e-6)
        quality = one_of(_JPEG_QUALITIES)

        def saved(pixels: np.ndarray) -> np.ndarray:
            Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=quality)
            return np.array(Image.open(file))

        planes = ((img - low) / span * 255).round().byte().numpy()
        if len(planes) == 3:
            result = np.moveaxis(saved(np.dstack(list(planes))), -1, 0)
        else:
            result = np.stack([*map(saved, planes)])
        return low + span / 255 * torch.from_numpy(result).contiguous()


class _Cover(BasicTransform):
    """Paints over a part of the crop, which then holds no vessel."""

    bright_share: float

    def opacity(self, height: int, width: int) -> Tensor:
        raise NotImplementedError

    def apply(self, data_dict: dict[str, Any], **params: Any) -> dict[str, Any]:
        image = data_dict["image"]
        opacity = self.opacity(*image.shape[1:])
        beyond = uniform(0, 2) * image.std()
        paint = image.max() + beyond if uniform(0, 1) < self.bright_share else image.min() - beyond
        return data_dict | {
            "image": image + opacity * (paint - image),
            "segmentation": data_dict["segmentation"].masked_fill(opacity > 0.5, 0),
        }


class AddShutter(_Cover):
    """The round or straight edge of a collimator, a field stop or a margin."""

    bright_share = _BRIGHT_SHUTTERS

    def opacity(self, height: int, width: int) -> Tensor:
        radius = width * math.exp(uniform(*map(math.log, _SHUTTER_RADIUS)))
        shift = radius - width * uniform(*_SHUTTER_DISTANCE)
        angle = uniform(0, 2 * math.pi)
        rows = torch.arange(height)[:, None] - height / 2 - shift * math.sin(angle)
        columns = torch.arange(width) - width / 2 - shift * math.cos(angle)
        return ((torch.hypot(rows, columns) - radius) / uniform(*_SHUTTER_SOFTNESS)).sigmoid()


class AddLettering(_Cover):
    """Names and dates that a device burns in."""

    bright_share = _BRIGHT_LETTERING

    def opacity(self, height: int, width: int) -> Tensor:
        layer = Image.new("L", (width, height))
        for _ in range(one_of(_LINES)):
            text = "".join(_ALPHABET[one_of(range(len(_ALPHABET)))] for _ in range(one_of(_LETTERS)))
            place = uniform(0, width), uniform(0, height)
            font = ImageFont.load_default(one_of(_LETTER_HEIGHT))
            ImageDraw.Draw(layer).text(place, text, 255, font, anchor="mm", stroke_width=uniform(0, 1) ** 3)
        return torch.from_numpy(np.array(layer)) / 255
