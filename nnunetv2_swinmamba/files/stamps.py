"""Every picture that `predict` writes carries a stamp: a digest of its image, model and options.

That tells a finished result from another image's of the same name, and both from a file of the user's.
"""

import io
import re
from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngImageFile, PngInfo

STAMP_KEY = "swinmamba"
_STAMPED_JSON, _LONGEST_STAMP = re.compile(rf'{{"{STAMP_KEY}":"([^"]*)"'), 300


def stamped_png(picture: np.ndarray, stamp: str, notes: Mapping[str, str] = MappingProxyType({})) -> bytes:
    text, content = PngInfo(), io.BytesIO()
    for key, value in {STAMP_KEY: stamp, **notes}.items():
        text.add_text(key, value)
    Image.fromarray(picture).save(content, "PNG", pnginfo=text, compress_level=1)
    return content.getvalue()


def png_text(path: Path) -> dict[Any, Any]:
    """Empty for a file that is missing or no PNG."""
    try:
        with PngImageFile(path) as picture:
            return picture.info
    except (FileNotFoundError, SyntaxError):  # the second is Pillow's word for another format
        return {}


def stamp_of(path: Path) -> str | None:
    """None for a file that is missing or not ours."""
    if path.suffix != ".geojson" or not path.exists():
        return png_text(path).get(STAMP_KEY)
    with path.open(encoding="utf-8", errors="replace") as file:
        match = _STAMPED_JSON.match(file.readline(_LONGEST_STAMP))
    return match[1] if match else None
