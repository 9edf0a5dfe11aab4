"""Running SWinMamba once over each pixel, in tiles as large as memory comfortably allows."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import product

import torch
from torch import Tensor

from nnunetv2_swinmamba.network.architecture import round_up

LONGEST_SIDE = 1024
OVERLAP = 128  # at least; one tile fades into the next across it
_EDGE_FALLOFF = 4  # the power of the fade, so that a tile's poor outermost pixels count for almost nothing


def tile_spans(side: int, multiple: int) -> list[slice]:
    """As few equal spans as cover the side. Their length is a `multiple`, so that nothing is padded."""
    if side <= LONGEST_SIDE:
        return [slice(0, side)]
    count = math.ceil((side - OVERLAP) / (LONGEST_SIDE - OVERLAP))
    length = min(side, round_up(math.ceil((side - OVERLAP) / count) + OVERLAP, multiple))
    starts = (round(number * (side - length) / (count - 1)) for number in range(count))
    return [slice(start, start + length) for start in starts]


def _shares(spans: Sequence[slice]) -> list[Tensor]:
    """Each span's weight along its length. At every position they add up to one."""
    length = spans[0].stop
    from_the_edge = torch.minimum(torch.arange(1, length + 1), torch.arange(length, 0, -1))
    fade = (from_the_edge / OVERLAP).clamp_max(1) ** _EDGE_FALLOFF
    total = torch.zeros(spans[-1].stop)
    for span in spans:
        total[span] += fade
    return [fade / total[span] for span in spans]


def predict_in_large_tiles(
    log_odds_of: Callable[[Tensor], Tensor],
    images: Sequence[Tensor],
    classes: int,
    multiple: int,
    pixels_in_a_batch: int,
) -> list[Tensor]:
    """Each (channels, H, W) image's log-odds of each class against the background, (classes, H, W).

    `log_odds_of` takes (batch, channels, h, w) to (batch, classes, h, w). Tiles of one size share a batch,
    whichever image they come from.
    """
    results = [torch.zeros(classes, *image.shape[1:]) for image in images]
    tiles_by_size = defaultdict(list)
    for image, result in zip(images, results, strict=True):
        down, across = (tile_spans(side, multiple) for side in result.shape[1:])
        for (rows, row_shares), (columns, column_shares) in product(
            zip(down, _shares(down), strict=True), zip(across, _shares(across), strict=True)
        ):
            target = result[:, rows, columns]
            tiles_by_size[target.shape[1:]].append(
                (image[:, rows, columns], target, row_shares, column_shares)
            )
    for size, tiles in tiles_by_size.items():
        batch_size = max(1, pixels_in_a_batch // size.numel())
        for first in range(0, len(tiles), batch_size):
            batch = tiles[first : first + batch_size]
            answers = log_odds_of(torch.stack([pixels for pixels, *_ in batch]))
            for answer, (_, target, row_shares, column_shares) in zip(answers, batch, strict=True):
                target += answer * row_shares[:, None] * column_shares
    return results
