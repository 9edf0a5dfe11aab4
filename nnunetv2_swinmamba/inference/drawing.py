"""Pictures of a result: the mask over the image, and the serpentine windows of the paper's Fig. 1."""

import math
import threading
from collections.abc import Iterator
from itertools import product

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image, ImageDraw
from torch import Tensor

from nnunetv2_swinmamba.errors import InputError
from nnunetv2_swinmamba.files.images import to_display
from nnunetv2_swinmamba.inference.segmenter import Segmenter
from nnunetv2_swinmamba.network.swtoken import SWToken
from nnunetv2_swinmamba.network.unet import SWinMambaUNet
from nnunetv2_swinmamba.ops.interface import Strings

VESSEL_COLOUR, _OPACITY = (0, 255, 255), 0.65
_AXIS_COLOURS = ((86, 180, 233), (240, 228, 66))
_LEAST_DRAWING_SIDE = 1200  # pixels: smaller images are enlarged, so that the outlines stay apart


def overlay(image: np.ndarray, mask: np.ndarray) -> np.ndarray:
    picture = to_display(image)
    picture[mask] = (1 - _OPACITY) * picture[mask] + _OPACITY * np.array(VESSEL_COLOUR)
    return picture


def first_tokenizer(segmenter: Segmenter) -> tuple[SWinMambaUNet, SWToken, int]:
    """The first fold's network, its finest tokenizer, and how many image pixels one of that stage's spans."""
    network = next(iter(segmenter.model.networks.values()))
    tokenizer = next((module for module in network.modules() if isinstance(module, SWToken)), None)
    if tokenizer is None or not isinstance(network, SWinMambaUNet):
        raise InputError("This model has no serpentine windows to draw.")
    return network, tokenizer, 2 ** min(network.architecture.block_stages)


@torch.inference_mode()
def window_corners(segmenter: Segmenter, image: np.ndarray) -> tuple[np.ndarray, int]:
    """Each window's top-left (row, column) in the image, as (strings, axis, L, 2), and a window's side."""
    network, tokenizer, scale = first_tokenizer(segmenter)
    view = segmenter.view(image)
    given = segmenter.preprocess(view.to_model(image))
    found: list[Strings] = []
    corners = []
    own_thread = threading.get_ident()

    def keep(module: SWToken, inputs: object, strings: Strings) -> None:
        if threading.get_ident() == own_thread:  # other threads may be running the same network
            found.append(strings)

    with segmenter.turn, tokenizer.register_forward_hook(keep):
        for origin, tile in _tiles(given.data, segmenter.model.manifest.description.planned.patch_size):
            network(tile[None].to(segmenter.device))
            drift = found.pop().drift[0].cpu().numpy()
            length = drift.shape[-1]
            along = np.broadcast_to(
                tokenizer.stride * (np.arange(length) - length // 2), drift[:, :, 0].shape
            )
            offsets = np.stack(
                [np.stack([along, drift[:, :, 0]], -1), np.stack([drift[:, :, 1], along], -1)], 2
            )
            patches = np.moveaxis(np.indices(drift.shape[:2]), 0, -1) * tokenizer.window
            corners.append((origin + scale * (patches[:, :, None, None] + offsets)).reshape(-1, 2, length, 2))
    in_image = np.concatenate(corners) + [span.start for span in given.box]
    upright = in_image[..., ::-1] if given.is_transposed else in_image
    side = scale * tokenizer.window
    return view.positions_in_image(upright), round(side / view.zoom)


def _tiles(data: Tensor, size: list[int]) -> Iterator[tuple[np.ndarray, Tensor]]:
    for top, left in product(range(0, data.shape[1], size[0]), range(0, data.shape[2], size[1])):
        tile = data[:, top : top + size[0], left : left + size[1]]
        yield np.array([top, left]), F.pad(tile, (0, size[1] - tile.shape[2], 0, size[0] - tile.shape[1]))


def draw_windows(segmenter: Segmenter, image: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Every patch has two strings. Drawn are those with the most vessel under them that do not overlap."""
    corners, side = window_corners(segmenter, image)
    zoom = math.ceil(_LEAST_DRAWING_SIDE / max(mask.shape))
    picture = Image.fromarray(to_display(image)).resize((zoom * mask.shape[1], zoom * mask.shape[0]))
    pen, taken = ImageDraw.Draw(picture), np.zeros_like(mask)

    def area(string: np.ndarray) -> list[tuple[slice, ...]]:
        return [
            tuple(slice(max(at, 0), max(at + side, 0)) for at in corner)
            for corner in string.round().astype(int)
        ]

    strings = [
        (sum(mask[window].sum() for window in area(string)), axis, string)
        for pair in corners
        if mask[area(pair[0])[pair.shape[1] // 2]].sum() >= side
        for axis, string in enumerate(pair)
    ]
    for _, axis, string in sorted(strings, key=lambda entry: -entry[0]):
        if any(taken[window].any() for window in area(string)):
            continue
        for window, (top, left) in zip(area(string), zoom * string, strict=True):
            taken[window] = True
            pen.rectangle((left, top, left + zoom * side, top + zoom * side), outline=_AXIS_COLOURS[axis])
        pen.line([tuple(centre[::-1]) for centre in zoom * (string + side / 2)], fill="white", width=2)
    return np.asarray(picture)
