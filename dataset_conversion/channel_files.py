"""A picture as the channel files that nnU-Net reads."""

from pathlib import Path

import numpy as np
from PIL import Image

from nnunetv2_swinmamba.files.images import to_channels

CHANNEL_NAMES = {1: ("grey",), 3: ("red", "green", "blue")}  # nnU-Net z-scores these, image by image


def write_channel_files(
    image: np.ndarray, channels: int, folder: Path, case: str, ending: str = ".png"
) -> None:
    planes = to_channels(image, channels)
    # nnU-Net would cut a 16-bit RGB file to 8 bits, so deep colour gets a file for each channel.
    is_plain_rgb = channels == 3 and planes.dtype == np.uint8
    for index, pixels in enumerate([np.dstack(list(planes))] if is_plain_rgb else planes):
        Image.fromarray(pixels).save(folder / f"{case}_{index:04d}{ending}", compress_level=1)
