"""Every picture that `predict` writes carries a stamp: a digest of its image, model and options.

That tells a finished result from another image's of the same name, and both from a file of the user's.
"""

import io
from pathlib import Path

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngImageFile, PngInfo

_KEY = "swinmamba"


def stamped_png(pixels: np.ndarray, stamp: str) -> bytes:
    text, content = PngInfo(), io.BytesIO()
    text.add_text(_KEY, stamp)
    Image.fromarray(pixels).save(content, "PNG", pnginfo=text, compress_level=1)
    return content.getvalue()


def stamp_of(path: Path) -> str | None:
    """None for a file that is missing or not ours."""
    try:
        with PngImageFile(path) as picture:
            return picture.info.get(_KEY)
    except (FileNotFoundError, SyntaxError):  # the second is Pillow's word for another format
        return None
