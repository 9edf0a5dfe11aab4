"""Pictures of where a prediction agrees with its reference and where it errs."""

import io
import math

import numpy as np
from PIL import Image
from skimage.measure import block_reduce

from nnunetv2_swinmamba.files.images import to_display

# From Okabe and Ito's palette for colour-blind readers. Their order gives the codes 1 to 4.
COLOURS = {
    "found": (86, 180, 233),
    "missed": (213, 94, 0),
    "false": (240, 228, 66),
    "misclassified": (204, 121, 167),
}
_LONGEST_PAGE_SIDE = 1024
_PALETTE = np.array([(0, 0, 0), *COLOURS.values()], np.uint8)
_BACKDROP_BRIGHTNESS = 0.7


def error_picture(
    prediction: np.ndarray, reference: np.ndarray, image: np.ndarray | None = None
) -> np.ndarray:
    """Draw found vessel in blue, missed vessel in orange-red and false vessel in yellow.

    Where both masks are uint8 class numbers, vessel of the wrong class is purple.

    Args:
        prediction: (H, W), where non-zero is vessel.
        reference: The ground truth, of the same shape.
        image: What to show beneath, as `read_frames` gives it. Without it, the ground is black.

    Returns:
        uint8 RGB, (H, W, 3).
    """
    codes = _outcome_codes(prediction, reference)
    picture = _PALETTE[codes]
    if image is not None:
        picture[codes == 0] = np.asarray(_backdrop(image))[codes == 0, np.newaxis]
    return picture


def errors_as_png(prediction: np.ndarray, reference: np.ndarray) -> bytes:
    """The colours alone, on a transparent ground and at a size for the page."""
    codes = _outcome_codes(prediction, reference)
    if (factor := _reduction(codes)) > 1:
        # Each block shows its commonest vessel outcome: thin vessels survive, and errors are not inflated.
        counts = np.stack([block_reduce(codes == code, factor) for code in range(1, len(_PALETTE))])
        codes = np.where(counts.any(axis=0), counts.argmax(axis=0) + 1, 0).astype(np.uint8)
    layer = Image.fromarray(codes)
    layer.putpalette(_PALETTE.tobytes())
    return _encoded(layer, "PNG", transparency=0)


def backdrop_as_jpeg(image: np.ndarray) -> bytes:
    """What lies under `errors_as_png`. Kept apart, so that JPEG cannot smear the colours."""
    return _encoded(_backdrop(image).reduce(_reduction(image)), "JPEG")


def _outcome_codes(prediction: np.ndarray, reference: np.ndarray) -> np.ndarray:
    predicted, vessel = prediction.astype(bool), reference.astype(bool)
    # Masks of 0 and 255 have one class, however the other mask spells it.
    has_classes = all(mask.dtype == np.uint8 and mask.max() < 255 for mask in (prediction, reference))
    found = predicted & vessel
    misclassified = found & (prediction != reference) & has_classes
    return np.select([misclassified, found, vessel, predicted], [np.uint8(code) for code in (4, 1, 2, 3)])


def _backdrop(image: np.ndarray) -> Image.Image:
    """Grey and dimmed, because a fundus is as orange as a missed vessel."""
    return Image.fromarray(to_display(image)).convert("L").point(lambda grey: grey * _BACKDROP_BRIGHTNESS)


def _reduction(pixels: np.ndarray) -> int:
    return math.ceil(max(pixels.shape[:2]) / _LONGEST_PAGE_SIDE)


def _encoded(picture: Image.Image, file_format: str, **options: int) -> bytes:
    buffer = io.BytesIO()
    picture.save(buffer, file_format, **options)
    return buffer.getvalue()
