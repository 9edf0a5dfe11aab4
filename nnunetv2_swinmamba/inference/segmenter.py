"""From a picture to its mask."""

import os
import threading
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from nnunetv2_swinmamba.errors import InputError
from nnunetv2_swinmamba.files.images import Picture, as_image
from nnunetv2_swinmamba.inference import checks, scaling
from nnunetv2_swinmamba.inference.devices import choose_device
from nnunetv2_swinmamba.inference.large_tiles import Tiling, predict_in_large_tiles
from nnunetv2_swinmamba.inference.options import NNUNET_TILE_STEP, Options
from nnunetv2_swinmamba.inference.preprocessing import Preprocessed, preprocess
from nnunetv2_swinmamba.inference.view import FieldView, View, first_view
from nnunetv2_swinmamba.models.loading import Model, load_model
from nnunetv2_swinmamba.models.manifest import Modality
from nnunetv2_swinmamba.ops.precision import prediction_autocast
from nnunetv2_swinmamba.vessels.connection import connect_vessels

_PIXELS_IN_A_CPU_BATCH, _PIXELS_IN_A_GPU_BATCH = 2**17, 2**21
_CONFIDENCE_TO_SPARE = 0.05  # a corrected scale that costs more than this was a wrong guess


class Segmentation(NamedTuple):
    mask: np.ndarray  # bool (H, W); with several classes, their numbers as uint8
    probabilities: np.ndarray  # float32 (H, W), the network's own; with several, (1 + classes, H, W)


@dataclass(frozen=True)
class Finding:
    """A segmentation, with all that is known about it."""

    mask: np.ndarray
    probabilities: np.ndarray
    added: np.ndarray  # bool (H, W): the pixels that the connection step added
    view: View  # its `zoom` is the scale at which the model saw the image
    confidence: float  # from 0 to 1
    doubts: list[str]


class _Look(NamedTuple):
    """One pass of the network. The arrays are at the model's scale."""

    view: View
    seen: np.ndarray
    probabilities: np.ndarray  # (classes, h, w), without the background

    @property
    def vessel(self) -> np.ndarray:
        return _of_any_class(self.probabilities)


class Segmenter:
    """Finds the vessels in images, as `swinmamba predict` does. Make one with `Segmenter.load`.

    Example:
        >>> segmenter = Segmenter.load("fundus")
        >>> mask = segmenter("photo.jpg")
    """

    def __init__(self, model: Model, device: torch.device, options: Options, progress: bool = False) -> None:
        if options.field_diameter is not None and model.manifest.field_diameter is None:
            raise InputError("This model is not for fundus photographs, so it needs no field diameter.")
        # Only convolutions and strings see a large tile as they see a crop.
        suits_large_tiles = model.architecture is not None and model.architecture.variant != "m1"
        if options.tile_step is None and (options.mirror or not suits_large_tiles):
            options = replace(options, tile_step=NNUNET_TILE_STEP)
        self.model, self.device, self.options = model, device, options
        self.classes = model.manifest.description.classes
        self._networks = [network.to(device) for network in model.networks.values()]
        self._sliding_window = None
        if options.tile_step is not None:
            from nnunetv2_swinmamba.inference.sliding_window import SlidingWindow  # slow to load

            self._sliding_window = SlidingWindow(
                self._networks,
                model.manifest.description,
                device,
                options.tile_step,
                options.mirror,
                progress,
            )
        # Several threads may segment at once, but they take turns on a GPU.
        self.turn: AbstractContextManager[Any] = nullcontext() if device.type == "cpu" else threading.Lock()

    @classmethod
    def load(
        cls,
        model: str | os.PathLike[str],
        *,
        folds: Sequence[int | str] | None = None,
        checkpoint: str = "final",
        device: str | torch.device | None = None,
        progress: bool = False,
        **options: Any,
    ) -> "Segmenter":
        """Load a model. Nothing in its files is run.

        Args:
            model: "fundus", "octa", "coronary", an nnU-Net results folder or fold, or an exported folder.
            folds: The folds to average. By default, all that have finished.
            checkpoint: "best" or "latest" for a run that has not finished.
            device: "cpu", "cuda", "cuda:1" or "mps". By default, the fastest.
            progress: Show a bar over the sliding window's tiles.
            **options: Those of `Options`: `tile_step`, `mirror`, `connect`, `field_diameter`, `force`.

        Raises:
            InputError: The model, the device or an option cannot be used.
        """
        chosen_options, loaded = Options(**options), load_model(model, folds, checkpoint)
        return cls(loaded, choose_device(device, has_blocks=loaded.has_blocks), chosen_options, progress)

    def __call__(self, image: Picture) -> np.ndarray:
        """The vessel mask, bool (H, W). See `segment`."""
        return self.segment(image).mask

    def preprocess(self, image: np.ndarray) -> Preprocessed:
        return preprocess(image, self.model.manifest.description)

    def segment(self, image: Picture) -> Segmentation:
        """Find the vessels.

        Args:
            image: An (H, W) or (H, W, channels) array of any real type, a Pillow image, or a file's path.

        Returns:
            The mask and the network's probabilities, both at the image's size.

        Raises:
            InputError: The image cannot be read, or the model cannot take it.
        """
        finding = self.examine([image])[0]
        return Segmentation(finding.mask, finding.probabilities)

    def examine(self, images: Sequence[Picture], force: bool = False) -> list[Finding]:
        """`segment` for several images, with each result's scale, confidence and doubts.

        On a GPU the images share batches. With `force`, none is refused for its kind.
        """
        pixels, manifest = list(map(as_image, images)), self.model.manifest
        looks = self._look(
            pixels, [first_view(image, manifest, self.options.field_diameter) for image in pixels]
        )
        return [self._finding(*pair, force or self.options.force) for pair in zip(pixels, looks, strict=True)]

    def _finding(self, image: np.ndarray, look: _Look, force: bool) -> Finding:
        modality = self.model.manifest.modality
        doubts: list[str] = []
        if modality and self.options.field_diameter is None:
            look, doubts = self._at_the_right_scale(image, look, modality)
        confidence = checks.confidence_of(look.vessel, modality)
        if modality and not _is_blank(image):
            doubts += checks.check_kind(look.seen, look.vessel > 0.5, confidence, modality, force)
            confidence, faults = checks.judge_picture(look.seen, look.vessel > 0.5, confidence, modality)
            doubts += faults

        planes = np.stack([look.view.to_image(plane) for plane in look.probabilities])
        vessel = _of_any_class(planes)
        connected = found = planes.max(0) > 1 - vessel
        if self.options.connect:
            limits = self.model.manifest.connection.scaled(self.model.downscale / look.view.zoom)
            connected = connect_vessels(found, vessel, limits)
        mask, probabilities = connected, vessel
        if len(planes) > 1:
            mask = (planes.argmax(0) + 1).astype(np.uint8) * connected
            probabilities = np.concatenate([1 - vessel[None], planes])
        return Finding(
            mask,
            probabilities,
            connected & ~found,
            look.view,
            confidence,
            doubts if mask.any() else [*doubts, "no vessels"],
        )

    def _at_the_right_scale(
        self, image: np.ndarray, look: _Look, modality: Modality
    ) -> tuple[_Look, list[str]]:
        for looks_left in reversed(range(scaling.MOST_LOOKS)):
            assert isinstance(look.view, FieldView)
            ratio = scaling.misfit(look.vessel > 0.5, look.view, modality)
            if ratio is None:
                return look, []
            if not looks_left or not (view := scaling.corrected(look.view, ratio, modality)):
                break
            (again,) = self._look([image], [view])
            before, after = (checks.confidence_of(each.vessel, modality) for each in (look, again))
            if after < before - _CONFIDENCE_TO_SPARE:
                break
            look = again
        return look, ["uncertain scale"]

    def _look(self, images: Sequence[np.ndarray], views: Sequence[View]) -> list[_Look]:
        seen = [view.to_model(image) for view, image in zip(views, images, strict=True)]
        inputs, looks = list(map(self.preprocess, seen)), []
        for view, picture, given, log_odds in zip(views, seen, inputs, self._log_odds(inputs), strict=True):
            shares = (
                log_odds.sigmoid()
                if len(log_odds) == 1
                else F.pad(log_odds, (0, 0, 0, 0, 1, 0)).softmax(0)[1:]
            )
            # In a blank picture, normalisation blows the edges of the padding up into vessels.
            looks.append(
                _Look(view, picture, given.laid_over_picture(shares.numpy() * (not _is_blank(picture))))
            )
        return looks

    @torch.inference_mode()
    def _log_odds(self, inputs: Sequence[Preprocessed]) -> list[Tensor]:
        images = [each.data for each in inputs]
        with self.turn, torch.cuda.device(self.device) if self.device.type == "cuda" else nullcontext():
            if self._sliding_window:
                return list(map(self._sliding_window.log_odds, images))
            assert self.model.architecture
            batch = _PIXELS_IN_A_CPU_BATCH if self.device.type == "cpu" else _PIXELS_IN_A_GPU_BATCH
            crop_side = max(self.model.manifest.description.planned.patch_size)
            tiling = Tiling.for_crops(crop_side, self.model.architecture.size_multiple)
            return predict_in_large_tiles(self._of_tiles, images, len(self.classes), tiling, batch)

    def _of_tiles(self, tiles: Tensor) -> Tensor:
        """The folds' mean log-odds."""
        with prediction_autocast(self.device):
            logits = torch.stack([network(tiles.to(self.device)) for network in self._networks])
        mean = logits.mean(0, dtype=torch.float32)
        return (mean[:, 1:] - mean[:, :1]).cpu()


def _of_any_class(probabilities: np.ndarray) -> np.ndarray:
    return probabilities[0] if len(probabilities) == 1 else probabilities.sum(0).clip(0, 1)


def _is_blank(image: np.ndarray) -> bool:
    return bool((image[0] == image[0, 0]).all() and (image == image[0]).all())
