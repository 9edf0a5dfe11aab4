"""From a picture to its mask."""

import math
import os
import threading
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from nnunetv2_swinmamba.errors import InputError
from nnunetv2_swinmamba.files.images import Picture, as_image
from nnunetv2_swinmamba.inference import checks, scaling
from nnunetv2_swinmamba.inference.devices import choose_device
from nnunetv2_swinmamba.inference.large_tiles import Cutting, Tiling, predict_in_large_tiles
from nnunetv2_swinmamba.inference.layers import anatomy_from
from nnunetv2_swinmamba.inference.options import NNUNET_TILE_STEP, Options
from nnunetv2_swinmamba.inference.preprocessing import Preprocessed, preprocess
from nnunetv2_swinmamba.inference.view import FieldView, View, first_view, resize_image
from nnunetv2_swinmamba.models.loading import Model, load_model
from nnunetv2_swinmamba.models.manifest import Modality
from nnunetv2_swinmamba.ops.precision import prediction_autocast
from nnunetv2_swinmamba.vessels.anatomy import Anatomy
from nnunetv2_swinmamba.vessels.connection import connect_vessels

_PIXELS_IN_A_CPU_BATCH, _PIXELS_IN_A_GPU_BATCH = 2**17, 2**21
_STRONG_SHRINKING = 0.6  # a zoom below this
_MIRRORS = [np.s_[:, :], np.s_[:, ::-1], np.s_[::-1, :], np.s_[::-1, ::-1]]
_CONFIDENCE_TO_SPARE = 0.05  # a corrected scale that costs more than this was a wrong guess


class Segmentation(NamedTuple):
    mask: np.ndarray  # bool (H, W); with several classes, their numbers as uint8
    probabilities: np.ndarray  # float32 (H, W), the network's own; with several, (1 + classes, H, W)


@dataclass(frozen=True)
class Finding:
    """A segmentation, with all that is known about it."""

    mask: np.ndarray
    added: np.ndarray  # bool (H, W): the pixels that the connection step added
    view: View  # its `zoom` is the scale at which the model saw the image
    answer: np.ndarray  # (classes, h, w): the probabilities at that scale, without the background's
    confidence: float  # from 0 to 1
    doubts: list[str]
    seen: np.ndarray  # the picture at that scale
    gradable: np.ndarray | None  # for a photograph: bool, over `seen` on a coarse grid

    @cached_property
    def probabilities(self) -> np.ndarray:
        """As in `Segmentation`."""
        planes = np.stack([self.view.to_image(plane) for plane in self.answer])
        return planes[0] if len(planes) == 1 else np.concatenate([1 - _of_any_class(planes)[None], planes])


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
        self._layers = {name: Segmenter(layer, device, Options()) for name, layer in model.layers.items()}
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
        return self.examine([image])[0].mask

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

    def anatomy(self, image: Picture, finding: Finding | None = None) -> Anatomy:
        """Find what else the model knows: arteries, veins, the disc and the fovea, or the avascular zone.

        Args:
            image: As for `segment`.
            finding: This image's from `examine`, so that the vessels are not found a second time.

        Returns:
            Masks at the image's size. What the model does not look for is None.

        Raises:
            InputError: The image cannot be read, or the model cannot take it.
        """
        finding = finding or self.examine([image])[0]
        if not isinstance(finding.view, FieldView):
            return Anatomy()
        # A photograph's layers share its scale, even for a crop. A scan is seen whole.
        diameter = self.model.manifest.field_diameter or math.sqrt(finding.view.size.prod())
        answers = {name: layer._answer_to(finding.seen, diameter) for name, layer in self._layers.items()}
        seen_vessels = _of_any_class(finding.answer) > 0.5
        return anatomy_from(answers, finding.view, seen_vessels, finding.mask, finding.gradable)

    def _answer_to(self, seen: np.ndarray, diameter: float) -> np.ndarray:
        """A layer's probabilities, at its own scale, for a picture whose field has this diameter."""
        assert self.model.manifest.field_diameter
        size = np.rint(np.multiply(seen.shape[1::-1], self.model.manifest.field_diameter / diameter))
        picture = resize_image(seen, size.astype(int).clip(1))
        # A small network is cheap enough to ask several times, and its mean has smoother outlines.
        mirrors = _MIRRORS[:1] if self.model.has_blocks else _MIRRORS
        looks = self._look([picture[mirror] for mirror in mirrors], [View()] * len(mirrors))
        return np.mean(
            [look.probabilities[:, *mirror] for look, mirror in zip(looks, mirrors, strict=True)], 0
        )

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
        gradable = None
        if self.model.manifest.field_diameter and isinstance(look.view, FieldView):
            gradable, faults = checks.gradable_cells(look.seen, look.view.inside(look.view.size))
            doubts += faults

        mask, added = self._mask(look)
        doubts += [] if mask.any() else ["no vessels"]
        return Finding(mask, added, look.view, look.probabilities, confidence, doubts, look.seen, gradable)

    def _mask(self, look: _Look) -> tuple[np.ndarray, np.ndarray]:
        """The mask at the image's size, and the pixels that the connection step added to it."""
        view = look.view
        if not (self.options.connect and isinstance(view, FieldView) and view.zoom < _STRONG_SHRINKING):
            planes = np.stack([view.to_image(plane) for plane in look.probabilities])
            found, connected = self._connected(planes, view.zoom)
            return connected if len(planes) == 1 else _likeliest_class(planes) * connected, connected & ~found
        # A large image has no more to connect than the network saw, so only the mask is enlarged.
        planes = look.probabilities * view.inside(view.size, view.field.rim * view.zoom)
        likeliest = planes.max(0)
        against_background = likeliest / (likeliest + 1 - _of_any_class(planes))
        mask, added = view.mask_to_image(self._connected(planes, 1)[1], against_background)
        return mask if len(planes) == 1 else view.labels_to_image(_likeliest_class(planes)) * mask, added

    def _connected(self, planes: np.ndarray, zoom: float) -> tuple[np.ndarray, np.ndarray]:
        """The vessels before and after the connection step, where the model's pixels are `zoom` to one."""
        vessel = _of_any_class(planes)
        found = planes.max(0) > 1 - vessel
        is_region = np.array([output.role == "region" for output in self.model.manifest.outputs])
        if not self.options.connect or is_region.all():
            return found, found
        limits = self.model.manifest.connection.scaled(self.model.downscale / zoom)
        if not is_region.any():
            return found, connect_vessels(found, vessel, limits)
        regions = found & is_region[planes.argmax(0)]
        connected = connect_vessels(found & ~regions, _of_any_class(planes[~is_region]), limits) | regions
        planes[is_region] *= found | ~connected  # so that a bridge takes a tree's class
        return found, connected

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
            multiple = self.model.architecture.size_multiple
            is_lean = self.model.architecture.body == "lean"
            tiling = (
                Cutting(self.model.architecture.stride(0), multiple)
                if is_lean
                else Tiling.for_crops(crop_side, multiple)
            )
            return predict_in_large_tiles(self._of_tiles, images, len(self.classes), tiling, batch)

    def _of_tiles(self, tiles: Tensor) -> Tensor:
        """The folds' mean log-odds."""
        with prediction_autocast(self.device):
            logits = torch.stack([network(tiles.to(self.device)) for network in self._networks])
        mean = logits.mean(0, dtype=torch.float32)
        return (mean[:, 1:] - mean[:, :1]).cpu()


def _of_any_class(probabilities: np.ndarray) -> np.ndarray:
    return probabilities[0] if len(probabilities) == 1 else probabilities.sum(0).clip(0, 1)


def _likeliest_class(probabilities: np.ndarray) -> np.ndarray:
    return (probabilities.argmax(0) + 1).astype(np.uint8)


def _is_blank(image: np.ndarray) -> bool:
    return bool((image[0] == image[0, 0]).all() and (image == image[0]).all())
