"""How far a result can be trusted without a label, and whether the picture is of the model's kind."""

import numpy as np
from PIL import Image
from scipy import ndimage

from nnunetv2_swinmamba.errors import WrongKindError
from nnunetv2_swinmamba.files.images import to_channels
from nnunetv2_swinmamba.models.kinds import OTHER, kind_probabilities
from nnunetv2_swinmamba.models.manifest import Modality

_DESCRIPTIONS = {
    "fundus": "a fundus photograph",
    "octa": "an OCT angiogram",
    "coronary": "an X-ray angiogram",
}
# Probabilities of the model's own kind.
_RULED_OUT, _SURELY_ANOTHER_KIND, _UNLIKELY, _UNFAMILIAR = 0.01, 0.05, 0.1, 0.5
_TREES, _LEAST_SHARE_IN_TREES = 4, 0.75  # real vessels hang together, whereas a cat's whiskers do not
_AMPLE = 1.25  # confidence falls from this many times the least density, sharpness or light
_DARK = 0.08  # of white, for nearly all of the field
_FINE, _COARSE = 2, 8  # pixels: the sizes of detail that sharpness compares
_LIGHT_CELL = 16  # pixels
# A part of a photograph is gradable if it has this share of the light of the well-lit ones, and is not white.
_LEAST_LIGHT, _WHITE = 0.12, 0.97
_WELL_LIT = 0.9  # a quantile
_LEAST_GRADABLE = 0.75  # share of the field


def confidence_of(vessel: np.ndarray, modality: Modality | None) -> float:
    """The Dice that the network's probabilities expect of its own mask; less if it found few vessels."""
    mask = vessel > 0.5
    if not mask.any():
        return 0.0
    expected = 2 * vessel[mask].sum() / (mask.sum() + vessel.sum())
    return float(expected * (min(1, mask.mean() / (_AMPLE * modality.least_density)) if modality else 1))


def sharpness_of(seen: np.ndarray, mask: np.ndarray) -> float:
    """The fine gradient over the coarse one, around the vessels."""
    grey = Image.fromarray(seen if seen.dtype == np.uint8 else to_channels(seen, 1)[0]).convert("F")
    near = Image.fromarray(mask).convert("L")

    def gradient(cell: int) -> float:
        pixels, weights = (np.asarray(picture.reduce(cell), np.float32) for picture in (grey, near))
        if min(pixels.shape) < 2:
            return 0
        steps = np.sqrt(np.diff(pixels, axis=0)[:, 1:] ** 2 + np.diff(pixels, axis=1)[1:] ** 2)
        return float((steps * weights[1:, 1:]).sum() / max(1, weights[1:, 1:].sum()))

    return gradient(_FINE) / (gradient(_COARSE) or 1)


def gradable_cells(seen: np.ndarray, inside: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Which parts of a photograph are lit well enough to show vessels, on a coarse grid, and any doubt."""

    def means(pixels: np.ndarray) -> np.ndarray:
        return np.asarray(Image.fromarray(pixels.astype(np.float32)).reduce(_LIGHT_CELL))

    pixels = np.atleast_3d(seen)
    share_inside = means(inside)
    light = means(pixels[..., pixels.shape[2] // 2]) / np.maximum(share_inside, 1e-6)  # of green
    is_inside = share_inside > 0
    well_lit = np.quantile(light[is_inside], _WELL_LIT)
    is_gradable = (light >= _LEAST_LIGHT * well_lit) & (light < _WHITE * np.iinfo(seen.dtype).max)
    nearest_inside = ndimage.distance_transform_edt(~is_inside, return_distances=False, return_indices=True)
    is_gradable = ndimage.median_filter(
        is_gradable[tuple(nearest_inside)], 3
    )  # a lesion or a reflex is no shadow
    return is_gradable, ["partly ungradable"] if is_gradable[is_inside].mean() < _LEAST_GRADABLE else []


def judge_picture(
    seen: np.ndarray, mask: np.ndarray, confidence: float, modality: Modality
) -> tuple[float, list[str]]:
    """The confidence, lowered for blur and darkness, which the network hardly notices, and the doubts.

    `seen` is what the model was shown, and `mask` what it found there.
    """
    lit = seen[::4, ::4][seen[::4, ::4] > 0]
    light = float(np.quantile(lit, 0.95)) / np.iinfo(seen.dtype).max / _DARK if lit.size else 0
    has_few, sharpness = (
        mask.mean() < modality.least_density,
        sharpness_of(seen, mask) / modality.least_sharpness,
    )
    findings = {
        "dark": light < 1,
        "few vessels": has_few and mask.any(),
        "blurred": not has_few and sharpness < 1,
        "low confidence": not has_few and confidence < modality.least_confidence,
    }
    return confidence * min(1, sharpness / _AMPLE, light / _AMPLE), [
        doubt for doubt, holds in findings.items() if holds
    ]


def check_kind(
    seen: np.ndarray, mask: np.ndarray, confidence: float, modality: Modality, force: bool
) -> list[str]:
    """Raises WrongKindError if it is sure, and not forced. Otherwise returns any doubt.

    An unfamiliar camera is no reason to refuse, so convincing vessels demand a surer verdict.
    """
    if modality.kind is None:
        return []
    probabilities = kind_probabilities(seen)
    own, likeliest = probabilities[modality.kind], max(probabilities, key=probabilities.__getitem__)
    if own >= _UNFAMILIAR:
        return []
    sizes = np.sort(np.bincount(ndimage.label(mask, np.ones((3, 3)))[0][mask]))
    is_convincing = (
        confidence >= modality.least_confidence
        and sizes[-_TREES:].sum() >= _LEAST_SHARE_IN_TREES * sizes.sum()
    )
    is_other_modality = likeliest not in (OTHER, modality.kind)
    limit = _UNLIKELY if not is_convincing else _SURELY_ANOTHER_KIND if is_other_modality else _RULED_OUT
    if own < limit and not force:
        wanted = _DESCRIPTIONS[modality.kind]
        raise WrongKindError(
            f"it looks like {_DESCRIPTIONS[likeliest]}, not {wanted}. Use -m {likeliest}, or --force"
            if is_other_modality
            else f"it does not look like {wanted}, or like anything else that the shipped models "
            "know. To segment it all the same, add --force"
        )
    return [f"may not be {_DESCRIPTIONS[modality.kind]}"]
