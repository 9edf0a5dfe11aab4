"""From an array to a mask, through nnU-Net's own preprocessing and sliding window."""

import io
import os
from collections.abc import Sequence
from contextlib import nullcontext, redirect_stdout
from typing import Any, NamedTuple

import numpy as np
import torch
from nnunetv2.inference.export_prediction import convert_predicted_logits_to_segmentation_with_correct_shape
from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor
from nnunetv2.preprocessing.preprocessors.default_preprocessor import DefaultPreprocessor
from nnunetv2.utilities.plans_handling.plans_handler import PlansManager
from torch import Tensor, nn

from nnunetv2_swinmamba.errors import InputError
from nnunetv2_swinmamba.files.images import Picture, as_image, canonical_image, to_channels
from nnunetv2_swinmamba.inference.devices import choose_device
from nnunetv2_swinmamba.inference.options import Options
from nnunetv2_swinmamba.inference.view import View, view_of
from nnunetv2_swinmamba.models.loading import Model, load_model
from nnunetv2_swinmamba.models.manifest import SCALE_FREE_NORMALISATIONS
from nnunetv2_swinmamba.vessels.connection import connect_vessels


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
        self.model, self.device, self.options = model, device, options
        self.plans = PlansManager(model.manifest.description.plans)
        self.configuration = self.plans.get_configuration(model.manifest.description.configuration)
        self._predictors = [self._predictor(network, progress) for network in model.networks.values()]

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
            progress: Show a bar over each image's tiles.
            **options: The fields of `Options`: `tile_step`, `mirror`, `connect` and `field_diameter`.

        Raises:
            InputError: The model, the device or an option cannot be used.
        """
        chosen_options, loaded = Options(**options), load_model(model, folds)
        return cls(loaded, choose_device(device, has_blocks=loaded.has_blocks), chosen_options, progress)

    def _predictor(self, network: nn.Module, progress: bool) -> nnUNetPredictor:
        with redirect_stdout(io.StringIO()):  # a remark on an option that we do not offer
            predictor = nnUNetPredictor(
                self.options.tile_step,
                use_mirroring=self.options.mirror,
                device=self.device,
                allow_tqdm=progress,
            )
        description = self.model.manifest.description
        predictor.manual_initialization(
            network, self.plans, self.configuration, None, description.dataset, description.trainer,
            description.mirror_axes,
        )  # fmt: skip
        return predictor

    def __call__(self, image: Picture) -> np.ndarray:
        """The vessel mask, bool (H, W). See `segment`."""
        return self.segment(image).mask

    def view(self, image: np.ndarray) -> View:
        """How the model looks at this canonical image."""
        return view_of(image, self.model.manifest, self.options.field_diameter)

    def preprocess(self, image: np.ndarray) -> tuple[Tensor, dict[str, Any]]:
        """The network's input (channels, 1, H', W'), and nnU-Net's record of how it was cropped."""
        channels = to_channels(canonical_image(image), self.model.manifest.description.channels)
        if (
            channels.dtype != np.uint8
            and set(self.configuration.normalization_schemes) - SCALE_FREE_NORMALISATIONS
        ):
            raise InputError(
                "the model needs absolute intensities, and the image is not 8-bit. Use nnUNetv2_predict"
            )
        spacing = [999, *self.configuration.spacing]  # pictures state none, so take them at the model's
        data, _, properties = DefaultPreprocessor(verbose=False).run_case_npy(
            channels[:, None], None, {"spacing": [spacing[axis] for axis in self.plans.transpose_backward]},
            self.plans, self.configuration, self.model.manifest.description.dataset,
        )  # fmt: skip
        return torch.from_numpy(data), properties

    def segment(self, image: Picture) -> Segmentation:
        """Find the vessels.

        Args:
            image: An (H, W) or (H, W, channels) array of any real type, a Pillow image, or a file's path.

        Returns:
            The mask and the network's probabilities, both at the image's size.

        Raises:
            InputError: The image cannot be read, or the model cannot take it.
        """
        pixels = as_image(image)
        view = self.view(pixels)
        if (pixels == pixels[0, 0]).all():  # normalisation would blow the padding's edges up into vessels
            return Segmentation(np.zeros(pixels.shape[:2], bool), np.zeros(pixels.shape[:2], np.float32))
        probabilities = view.to_image(self._run_network(view.to_model(pixels)).probabilities)
        mask = probabilities > 0.5
        if self.options.connect:
            mask = connect_vessels(mask, probabilities, self.model.manifest.connection.scaled(1 / view.zoom))
        return Segmentation(mask, probabilities)

    @torch.inference_mode()
    def _run_network(self, image: np.ndarray) -> Segmentation:
        data, properties = self.preprocess(image)
        with torch.cuda.device(self.device) if self.device.type == "cuda" else nullcontext():
            folds = (
                predictor.predict_sliding_window_return_logits(data).cpu() for predictor in self._predictors
            )
            logits = sum(folds) / len(self._predictors)
        labels, probabilities = convert_predicted_logits_to_segmentation_with_correct_shape(
            logits, self.plans, self.configuration, self._predictors[0].label_manager, properties,
            return_probabilities=True, num_threads_torch=torch.get_num_threads(),
        )  # fmt: skip
        return Segmentation(labels[0] > 0, probabilities[-1, 0].astype(np.float32))
