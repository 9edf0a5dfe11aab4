"""From a picture to its mask."""

import os
import threading
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from nnunetv2_swinmamba.errors import InputError
from nnunetv2_swinmamba.files.images import Picture, as_image
from nnunetv2_swinmamba.inference.devices import choose_device
from nnunetv2_swinmamba.inference.large_tiles import LONGEST_SIDE, predict_in_large_tiles
from nnunetv2_swinmamba.inference.options import NNUNET_TILE_STEP, Options
from nnunetv2_swinmamba.inference.preprocessing import Preprocessed, preprocess
from nnunetv2_swinmamba.inference.view import View, view_of
from nnunetv2_swinmamba.models.loading import Model, load_model
from nnunetv2_swinmamba.ops.precision import prediction_autocast
from nnunetv2_swinmamba.vessels.connection import connect_vessels

_PIXELS_IN_A_GPU_BATCH = 2 * LONGEST_SIDE**2


class Segmentation(NamedTuple):
    mask: np.ndarray  # bool (H, W)
    probabilities: np.ndarray  # float32 (H, W), the network's own


class Segmenter:
    """Finds the vessels in images, as `swinmamba predict` does. Make one with `Segmenter.load`.

    Example:
        >>> segmenter = Segmenter.load("fundus")
        >>> mask = segmenter("photo.jpg")
    """

    def __init__(self, model: Model, device: torch.device, options: Options, progress: bool = False) -> None:
        if options.field_diameter is not None and model.manifest.field_diameter is None:
            raise InputError("This model takes images at their own size, so it needs no field diameter.")
        # Only convolutions and strings see a large tile as they see a crop.
        suits_large_tiles = model.architecture is not None and model.architecture.variant != "m1"
        if options.tile_step is None and (options.mirror or not suits_large_tiles):
            options = replace(options, tile_step=NNUNET_TILE_STEP)
        self.model, self.device, self.options = model, device, options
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
        device: str | torch.device | None = None,
        progress: bool = False,
        **options: Any,
    ) -> "Segmenter":
        """Load a model. Nothing in its files is run.

        Args:
            model: "fundus", "octa", an nnU-Net results folder or one of its folds, or an exported folder.
            folds: The folds to average. By default, all that have finished.
            device: "cpu", "cuda", "cuda:1" or "mps". By default, the fastest.
            progress: Show a bar over the sliding window's tiles.
            **options: The fields of `Options`: `tile_step`, `mirror`, `connect` and `field_diameter`.

        Raises:
            InputError: The model, the device or an option cannot be used.
        """
        chosen_options, loaded = Options(**options), load_model(model, folds)
        return cls(loaded, choose_device(device, has_blocks=loaded.has_blocks), chosen_options, progress)

    def __call__(self, image: Picture) -> np.ndarray:
        """The vessel mask, bool (H, W). See `segment`."""
        return self.segment(image).mask

    def view(self, image: np.ndarray) -> View:
        """How the model looks at this canonical image."""
        return view_of(image, self.model.manifest, self.options.field_diameter)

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
        return self.segment_all([image])[0]

    def segment_all(self, images: Sequence[Picture]) -> list[Segmentation]:
        """`segment` for several images, such as the frames of a run. On a GPU they share batches."""
        pixels = list(map(as_image, images))
        views = list(map(self.view, pixels))
        inputs = [self.preprocess(view.to_model(image)) for view, image in zip(views, pixels, strict=True)]
        results = []
        for image, view, given, log_odds in zip(pixels, views, inputs, self._log_odds(inputs), strict=True):
            probabilities = view.to_image(given.laid_over_picture(log_odds.sigmoid().numpy()))
            if _is_blank(image):  # normalisation blows the edges of the padding up into vessels
                probabilities = np.zeros_like(probabilities)
            mask = probabilities > 0.5
            if self.options.connect:
                limits = self.model.manifest.connection.scaled(1 / view.zoom)
                mask = connect_vessels(mask, probabilities, limits)
            results.append(Segmentation(mask, probabilities))
        return results

    @torch.inference_mode()
    def _log_odds(self, inputs: Sequence[Preprocessed]) -> list[Tensor]:
        images = [each.data for each in inputs]
        with self.turn, torch.cuda.device(self.device) if self.device.type == "cuda" else nullcontext():
            if self._sliding_window:
                return list(map(self._sliding_window.log_odds, images))
            assert self.model.architecture
            batch = 0 if self.device.type == "cpu" else _PIXELS_IN_A_GPU_BATCH
            return predict_in_large_tiles(
                self._of_tiles, images, self.model.architecture.size_multiple, batch
            )

    def _of_tiles(self, tiles: Tensor) -> Tensor:
        """The folds' mean log-odds."""
        tiles, crop_size = tiles.to(self.device), tuple(self.model.manifest.description.planned.patch_size)
        with prediction_autocast(self.device):
            logits = torch.stack([network(tiles, crop_size) for network in self._networks])
        background, vessel = logits.mean(0, dtype=torch.float32).unbind(1)
        return (vessel - background).cpu()


def _is_blank(image: np.ndarray) -> bool:
    return bool((image[0] == image[0, 0]).all() and (image == image[0]).all())
