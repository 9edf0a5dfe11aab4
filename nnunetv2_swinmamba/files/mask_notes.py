"""What `predict` knew about a mask and `measure` needs. It travels within the mask's PNG file."""

import base64
import math
import zlib
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from pydantic import BaseModel, ValidationError

from nnunetv2_swinmamba.errors import InputError
from nnunetv2_swinmamba.files.spacing import Spacing
from nnunetv2_swinmamba.files.stamps import png_text

NOTES_KEY = "swinmamba-notes"


class MaskNotes(BaseModel):
    shape: tuple[int, int] | None = None  # of the mask that they were written for
    classes: list[str] = []  # if there are several
    spacing: Spacing | None = None
    outline: list[tuple[float, float]] = []  # of the field: x and y, with pixel centres at halves
    rim: float = 0  # pixels within the outline that are never marked
    added: str = ""  # the connection step's pixels, as `packed` gives them

    def field_mask(self, shape: tuple[int, ...]) -> np.ndarray | None:
        return polygon_mask(np.array(self.outline), shape, self.rim) if self.outline else None

    def added_mask(self, shape: tuple[int, ...]) -> np.ndarray | None:
        if not self.added:
            return None
        bits = zlib.decompressobj().decompress(base64.b64decode(self.added), math.prod(shape))
        return np.unpackbits(np.frombuffer(bits, np.uint8), count=math.prod(shape)).reshape(shape).view(bool)


def packed(mask: np.ndarray) -> str:
    return base64.b64encode(zlib.compress(np.packbits(mask).tobytes())).decode() if mask.any() else ""


def read_notes(path: Path) -> MaskNotes | None:
    """None for others' masks, and for ours that an editor has since cropped or resized."""
    if NOTES_KEY not in (text := png_text(path)):
        return None
    try:
        notes = MaskNotes.model_validate_json(text[NOTES_KEY])
    except ValidationError as error:
        raise InputError(f"{path}: the notes that `swinmamba predict` wrote into it are damaged") from error
    with Image.open(path) as picture:
        return notes if notes.shape == picture.size[::-1] else None


def polygon_mask(outline: np.ndarray, shape: tuple[int, ...], rim: float = 0) -> np.ndarray:
    """The pixels within a polygon of (x, y), less a rim."""
    points = [tuple(point) for point in np.floor(outline)]
    picture = Image.new("1", (shape[1], shape[0]))
    pen = ImageDraw.Draw(picture)
    pen.polygon(points, fill=1)
    if rim:
        pen.line([*points, *points[:2]], fill=0, width=2 * round(rim) + 1, joint="curve")
    return np.asarray(picture)
