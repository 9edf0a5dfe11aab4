"""Generated pictures that stand for everything that is of none of the shipped models' kinds."""

import string
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from PIL import Image, ImageChops, ImageDraw, ImageFilter, ImageOps

SIZE = (160, 160)
Pictures = Mapping[str, Sequence[Image.Image]]
Random = np.random.Generator


def colour(rng: Random, base: np.ndarray | None = None) -> tuple[int, ...]:
    """Mostly dull, as in everyday pictures."""
    hue = rng.normal(0, 0.35 * rng.random(), 3) + (0 if base is None else base)
    return tuple((rng.uniform(5, 250) * np.exp(hue)).clip(0, 255).astype(int))


def clouds(_: Pictures, rng: Random) -> Image.Image:
    """Noise with a falling spectrum, perhaps streaked, folded into ridges or cut into patches."""
    rows, columns = np.fft.fftfreq(SIZE[0])[:, None], np.fft.rfftfreq(SIZE[1])
    frequency = np.hypot(rows, columns * np.exp(rng.normal(0, 0.7))) + rng.uniform(0.004, 0.3) ** 2 + 0.004
    field = np.fft.irfft2(np.fft.rfft2(rng.normal(size=SIZE)) * frequency ** -rng.uniform(0, 2.8))
    field = (field - field.mean()) / field.std()
    field = (field, field, np.abs(field), np.tanh(6 * field), np.sin(4 * field), np.exp(1.5 * field))[
        rng.integers(6)
    ]
    grey = Image.fromarray((255 * (field - field.min()) / np.ptp(field)).astype(np.uint8))
    return ImageOps.colorize(grey, colour(rng), colour(rng), colour(rng) if rng.random() < 0.4 else None)


def material(pictures: Pictures, rng: Random, base: np.ndarray) -> Image.Image:
    """A flat colour, a gradient, or the texture of a real picture, so that real grain proves nothing."""
    choice = rng.random()
    if choice < 0.35:
        return Image.new("RGB", SIZE, colour(rng, base))
    if choice < 0.55:
        grey = Image.fromarray(rng.integers(0, 256, (3, 3), np.uint8)).resize(SIZE, Image.Resampling.BICUBIC)
    else:
        (left, top), side = rng.integers(40, 170, 2), rng.integers(14, 48)
        grey = (
            any_picture(pictures, rng)
            .convert("L")
            .resize(SIZE, Image.Resampling.BILINEAR, (left, top, left + side, top + side))
        )
    return ImageOps.colorize(grey, colour(rng, base), colour(rng, base))


def any_picture(pictures: Pictures, rng: Random) -> Image.Image:
    listed = pictures[rng.choice(list(pictures))]
    return listed[rng.integers(len(listed))]


def things(pictures: Pictures, rng: Random) -> Image.Image:
    """Shapes that hide one another, which have the statistics of natural scenes."""
    base = rng.normal(0, 0.3, 3)
    scene = clouds(pictures, rng) if rng.random() < 0.3 else material(pictures, rng, base)
    largest = rng.uniform(6, 70)
    for _ in range(rng.integers(2, 7)):
        layer = Image.new("L", SIZE)
        pen = ImageDraw.Draw(layer)
        for _ in range(rng.integers(1, 2 + 250 // largest)):
            centre, radii = (
                rng.uniform(0, SIZE[0], 2),
                largest * rng.uniform(0.15, 1) * rng.uniform(0.5, 1, 2),
            )
            corners = [tuple(centre + radii * rng.normal(size=2)) for _ in range(rng.integers(3, 6))]
            shape = rng.random()
            if shape < 0.55:
                (pen.ellipse if shape < 0.4 else pen.rectangle)((*(centre - radii), *(centre + radii)), 255)
            elif shape < 0.85:
                pen.polygon(corners, 255)
            else:
                pen.line(corners[:2], 255, int(rng.integers(1, 4)))
        if rng.random() < 0.5:
            layer = layer.filter(ImageFilter.GaussianBlur(rng.uniform(0.3, 3)))
        scene.paste(material(pictures, rng, base), mask=layer)
    return scene


def lone_thing(pictures: Pictures, rng: Random) -> Image.Image:
    """Something round on black: a planet, a cell, a slice through a head."""
    layer, margins = Image.new("L", SIZE), rng.uniform(0, 30, 4)
    ImageDraw.Draw(layer).ellipse((*margins[:2], *(SIZE - margins[2:])), 255)
    return Image.composite((things, clouds)[rng.integers(2)](pictures, rng), Image.new("RGB", SIZE), layer)


def document(pictures: Pictures, rng: Random) -> Image.Image:
    """Lines of text, or ruled lines like those of a chart or a wall."""
    page, ink, height = material(pictures, rng, np.zeros(3)), colour(rng), int(rng.integers(6, 30))
    pen, is_text = ImageDraw.Draw(page), rng.random() < 0.5
    for top in range(0, SIZE[1], height):
        if is_text:
            pen.text((0, top), "".join(rng.choice([*string.ascii_letters, *" " * 9], 300 // height)), ink)
        else:
            pen.line((0, top, SIZE[0], top + rng.normal(0, 2)), ink, int(rng.integers(1, 4)))
            pen.line((left := rng.uniform(0, SIZE[0]), 0, left + rng.normal(0, 5), SIZE[1]), ink)
    return page.rotate(rng.normal(0, 10), Image.Resampling.BILINEAR, fillcolor=page.getpixel((1, 1)))


def lookalike(pictures: Pictures, rng: Random) -> Image.Image:
    """Vessels that no model was trained on: a negative, or a mask."""
    grey = any_picture(pictures, rng).convert("L")
    if rng.random() < 0.5:
        return ImageOps.invert(grey).convert("RGB")
    detail = np.asarray(
        ImageChops.subtract(grey.filter(ImageFilter.BoxBlur(6)), grey.filter(ImageFilter.BoxBlur(1)))
    )
    return Image.fromarray(detail > np.quantile(detail, rng.uniform(0.88, 0.96))).convert("RGB")


_MAKERS: dict[Callable[[Pictures, Random], Image.Image], float] = {
    things: 0.48, clouds: 0.25, lone_thing: 0.09, document: 0.1, lookalike: 0.08
}  # fmt: skip


def other_picture(pictures: Pictures, rng: Random) -> Image.Image:
    return list(_MAKERS)[rng.choice(len(_MAKERS), p=list(_MAKERS.values()))](pictures, rng)
