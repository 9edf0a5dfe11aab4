"""Drawing the serpentine windows over an image, as in the paper's Fig. 1."""

import math
from collections.abc import Iterator
from itertools import product

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image, ImageDraw
from torch import Tensor

from nnunetv2_swinmamba.errors import InputError
from nnunetv2_swinmamba.files.images import to_display
from nnunetv2_swinmamba.inference.segmenter import Finding, Segmenter
from nnunetv2_swinmamba.inference.view import View
from nnunetv2_swinmamba.network.unet import SWinMambaUNet
from nnunetv2_swinmamba.ops.patches import window_corners

_AXIS_COLOURS = ((86, 180, 233), (240, 228, 66))
_LEAST_DRAWING_SIDE = 1200  # pixels: smaller images are enlarged, so that the outlines stay apart


def network_with_strings(segmenter: Segmenter) -> SWinMambaUNet:
    """The first fold's network. Raises InputError if it has no strings."""
    network = next(iter(segmenter.model.networks.values()))
    if not isinstance(network, SWinMambaUNet) or not network.architecture.has_strings:
        raise InputError("This model has no serpentine windows to draw.")
    return network


@torch.inference_mode()
def windows_in_image(segmenter: Segmenter, image: np.ndarray, view: View) -> tuple[np.ndarray, int]:
    """The finest windows' top-left (row, column), as (strings, axis, L, 2), and a window's side."""
    network = network_with_strings(segmenter)
    stage, given = min(network.architecture.block_stages), segmenter.preprocess(view.to_model(image))
    stride, corners = network.architecture.stride(stage), []
    with segmenter.turn:
        for origin, tile in _tiles(given.data, segmenter.model.manifest.description.planned.patch_size):
            _, strings = network(tile[None].to(segmenter.device), with_strings=True)
            corners.append(origin + stride * window_corners(strings[stage]).flatten(0, 2).cpu().numpy())
    in_image = np.concatenate(corners) + [span.start for span in given.box]
    upright = in_image[..., ::-1] if given.is_transposed else in_image
    return view.positions_in_image(upright), round(stride * network.architecture.window / view.zoom)


def _tiles(data: Tensor, size: list[int]) -> Iterator[tuple[np.ndarray, Tensor]]:
    for top, left in product(range(0, data.shape[1], size[0]), range(0, data.shape[2], size[1])):
        tile = data[:, top : top + size[0], left : left + size[1]]
        yield np.array([top, left]), F.pad(tile, (0, size[1] - tile.shape[2], 0, size[0] - tile.shape[1]))


def draw_windows(segmenter: Segmenter, image: np.ndarray, finding: Finding) -> np.ndarray:
    """Every patch has two strings. Drawn are those with the most vessel under them that do not overlap."""
    corners, side = windows_in_image(segmenter, image, finding.view)
    mask = finding.mask > 0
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
