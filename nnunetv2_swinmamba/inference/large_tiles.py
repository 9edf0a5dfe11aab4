"""Running SWinMamba on images of any size, in tiles that suit its body."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor

from nnunetv2_swinmamba.network.architecture import round_up

_LEAN_SIDE, _LEAN_MARGIN = 1024, 128  # in pixels of the first stage, whose memory this bounds
_LONGEST_SIDE, _LEAST_OVERLAP = 1.5, 0.25  # in sides of a training crop
_EDGE_FALLOFF = 4  # the power of the fade, so that a tile's poor outermost pixels count for almost nothing


class Cutting(NamedTuple):
    """For the lean body, which sees a pixel alike in any tile that holds its surroundings.

    Most images are one tile. Larger ones are cut along the network's own grid, and the margins are dropped.
    """

    stride: int  # of the first stage
    multiple: int

    def spans(self, side: int) -> list[tuple[slice, Tensor]]:
        """As `Tiling.spans`."""
        margin = round_up(_LEAN_MARGIN * self.stride, self.multiple)
        longest = max(_LEAN_SIDE * self.stride, 4 * margin)
        count = 1 if side <= longest else math.ceil(side / (longest - 2 * margin))
        kept = round_up(math.ceil(side / count), self.multiple)
        spans = []
        for start in range(0, side, kept):
            positions = torch.arange(max(0, start - margin), min(side, start + kept + margin))
            is_kept = (positions >= start) & (positions < start + kept)
            spans.append((slice(int(positions[0]), int(positions[-1]) + 1), is_kept.float()))
        return spans


class Tiling(NamedTuple):
    """For the paper's body: tiles that are larger than its training crops, and fade into each other.

    Still larger ones would cost accuracy, since instance normalisation sees other statistics in them.
    """

    crop_side: int
    longest: int
    overlap: int  # one tile fades into the next across it
    multiple: int  # a side of this many pixels needs no padding

    @classmethod
    def for_crops(cls, crop_side: int, multiple: int) -> "Tiling":
        longest = round_up(math.ceil(_LONGEST_SIDE * crop_side), multiple)
        return cls(crop_side, longest, math.ceil(_LEAST_OVERLAP * crop_side), multiple)

    def spans(self, side: int) -> list[tuple[slice, Tensor]]:
        """As few equal spans as cover the side, with weights that add up to one at every position."""
        if side <= round_up(self.crop_side, self.multiple) or (
            side <= self.longest and not side % self.multiple
        ):
            return [(slice(0, side), torch.ones(side))]
        # Padding would change the statistics too, so a side that needs some gets two spans.
        count = max(2, math.ceil((side - self.overlap) / (self.longest - self.overlap)))
        length = round_up(
            max(self.crop_side, math.ceil((side - self.overlap) / count) + self.overlap), self.multiple
        )
        length = min(side, length)
        starts = (round(number * (side - length) / (count - 1)) for number in range(count))
        spans = [slice(start, start + length) for start in starts]
        from_the_edge = torch.minimum(torch.arange(1, length + 1), torch.arange(length, 0, -1))
        fade, total = (from_the_edge / self.overlap).clamp_max(1) ** _EDGE_FALLOFF, torch.zeros(side)
        for span in spans:
            total[span] += fade
        return [(span, fade / total[span]) for span in spans]


def predict_in_large_tiles(
    log_odds_of: Callable[[Tensor], Tensor],
    images: Sequence[Tensor],
    classes: int,
    tiling: Tiling | Cutting,
    pixels_in_a_batch: int,
) -> list[Tensor]:
    """Each (channels, H, W) image's log-odds of each class against the background, (classes, H, W).

    `log_odds_of` takes (batch, channels, h, w) to (batch, classes, h, w). Tiles of one size share a batch,
    whichever image they come from.
    """
    results = [torch.zeros(classes, *image.shape[1:]) for image in images]
    tiles_by_size = defaultdict(list)
    for image, result in zip(images, results, strict=True):
        for (rows, row_shares), (columns, column_shares) in product(*map(tiling.spans, result.shape[1:])):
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
