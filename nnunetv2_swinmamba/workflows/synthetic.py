"""Generated angiograms: a dark branching tree on an uneven, noisy ground."""

from pathlib import Path

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter
from skimage.draw import disk


def generate_angiogram(rng: np.random.Generator, side: int) -> tuple[np.ndarray, np.ndarray]:
    """A uint8 image and its boolean mask."""
    thickness = np.zeros((side, side))
    heading = rng.uniform(0, 2 * np.pi)
    root = side / 2 * (1 - 0.95 * np.array([np.sin(heading), np.cos(heading)]))
    branches = [(root, heading, rng.uniform(3.0, 4.0))]
    while branches:
        position, heading, radius = branches.pop()
        turn = 0.0
        while radius > 1.1 and position.min() >= 0 and position.max() < side:
            inside = disk(tuple(position), radius, shape=thickness.shape)
            thickness[inside] = np.maximum(thickness[inside], radius)
            turn = 0.9 * turn + rng.normal(0, 0.02)
            heading, radius = heading + turn, radius * (1 - 0.7 / side)
            position = position + np.array([np.sin(heading), np.cos(heading)])
            if rng.random() < 5 / side:
                branches.append(
                    (position, heading + rng.choice([-1, 1]) * rng.uniform(0.6, 1.2), 0.7 * radius)
                )
    ground = gaussian_filter(rng.normal(size=thickness.shape), side / 12)
    lighting = 150 + 20 * ground / ground.std()
    image = lighting - 20 * gaussian_filter(thickness, 0.8) + rng.normal(0, 9, ground.shape)
    return image.clip(0, 255).astype(np.uint8), thickness > 0


def write_angiograms(folder: Path, count: int, side: int, seed: int) -> tuple[Path, Path]:
    """Returns the folders of images and of labels."""
    rng = np.random.default_rng(seed)
    images, labels = folder / "images", folder / "labels"
    images.mkdir(parents=True)
    labels.mkdir()
    for number in range(count):
        image, mask = generate_angiogram(rng, side)
        Image.fromarray(image).save(images / f"tree{number:02}.png")
        Image.fromarray(mask).save(labels / f"tree{number:02}.png")
    return images, labels
