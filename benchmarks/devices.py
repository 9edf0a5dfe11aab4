"""Other devices, simulated. Each takes an image and its label, and returns both as that device would."""

import io
from collections.abc import Callable
from functools import partial

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

Pair = tuple[np.ndarray, np.ndarray]
Device = Callable[[np.ndarray, np.ndarray], Pair]
AS_TAKEN = "as taken"
LETTERING_SHARE = 0.12  # of an export's side: the height of the bar below it


def resized(image: np.ndarray, label: np.ndarray, width: int) -> Pair:
    size = width, round(image.shape[0] * width / image.shape[1])
    image, share = (
        np.asarray(Image.fromarray(pixels).resize(size, Image.Resampling.BICUBIC))
        for pixels in (image, label.astype(np.float32))
    )
    return image, share > 0.5


def as_jpeg(pixels: np.ndarray, quality: int) -> np.ndarray:
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(file := io.BytesIO(), "JPEG", quality=quality)
    return np.asarray(Image.open(file))


def recoloured(image: np.ndarray, label: np.ndarray) -> Pair:
    """Another gamma for each channel, a clipped red, half the light on one side, and JPEG at quality 75."""
    light = np.linspace(0.5, 1, image.shape[1])[:, None]
    return as_jpeg(255 * (light * image / 255) ** [0.5, 0.7, 0.6] * [1.5, 0.8, 1.2], 75), label


def on_film(image: np.ndarray, label: np.ndarray) -> Pair:
    """A green surround that grows lighter to one side, between black bars."""
    surround = np.linspace(0.4, 1.2, image.shape[1])[:, None] * [35, 60, 40]
    bars = (image.shape[0] // 20,) * 2
    film = np.where(image.max(2, keepdims=True) > 16, image, surround)
    return as_jpeg(np.pad(film, (bars, (0, 0), (0, 0))), 85), np.pad(label, (bars, (0, 0)))


def cropped(image: np.ndarray, label: np.ndarray) -> Pair:
    height, width = label.shape
    box = slice(round(0.27 * height), round(0.73 * height)), slice(round(0.2 * width), round(0.8 * width))
    return image[box], label[box]


def exported(image: np.ndarray, label: np.ndarray, width: int, ground: int) -> Pair:
    """At another size, with a bar on the left, and one below that holds lettering."""
    image, label = resized(image, label, width)
    bar = round(LETTERING_SHARE * width)
    margins = (0, bar), (bar // 2, 0)
    picture = Image.fromarray(np.pad(image, margins, constant_values=ground))
    text = "DOE, JANE  1970-01-01  OD 6x6 mm"
    ImageDraw.Draw(picture).text((bar, len(image) + bar // 4), text, 255 * (ground < 128), font_size=bar // 3)
    return np.asarray(picture), np.pad(label, margins)


def degraded(image: np.ndarray, label: np.ndarray, blur: float, light: float) -> Pair:
    """`blur` is in thousandths of the width. The noise stays as the light fails."""
    blurred = np.asarray(
        Image.fromarray(image).filter(ImageFilter.GaussianBlur(blur * image.shape[1] / 1000))
    )
    return as_jpeg(
        light * blurred + np.random.default_rng(0).normal(0, 1.5, image.shape) * (blurred > 8), 90
    ), label


_POOR: dict[str, Device] = {
    "out of focus": partial(degraded, blur=5, light=1),
    "dark": partial(degraded, blur=1, light=0.08),
}
DEVICES: dict[str, dict[str, Device]] = {
    "fundus": {
        "500 pixels wide": partial(resized, width=500),
        "other colour and light": recoloured,
        "green channel only": lambda image, label: (image[..., 1], label),
        "scanned film": on_film,
        "cropped, with no round field": cropped,
        **_POOR,
    },
    "octa": {
        f"{width} pixels, with bars and lettering": partial(exported, width=width, ground=ground)
        for width, ground in ((256, 0), (640, 255), (1024, 0), (1536, 60))
    }
    | _POOR,
    "coronary": {"1024 pixels, with bars and lettering": partial(exported, width=1024, ground=0), **_POOR},
}
