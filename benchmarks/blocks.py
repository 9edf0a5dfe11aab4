"""What a trained SWinMamba's blocks do, on the central 512² pixels of the cases that one fold held out.

python benchmarks/blocks.py ID MODEL FOLD
"""

import argparse
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
import torch
from held_out import Case, format_means, held_out_cases, markdown_table, record, scores_of
from scipy import ndimage
from torch import nn

from nnunetv2_swinmamba import Segmenter
from nnunetv2_swinmamba.files.nnunet_folders import find_dataset
from nnunetv2_swinmamba.inference.view import View
from nnunetv2_swinmamba.inference.windows import windows_in_image
from nnunetv2_swinmamba.network.block import SWinMambaBlock

SIDE = 512
# The modules whose output is set to zero.
SILENCED: dict[str, Callable[[SWinMambaBlock], list[nn.Module]]] = {
    "nothing": lambda block: [],
    "the offsets": lambda block: [block.tokenizer.offsets],
    "the spatial domain": lambda block: [block.domains["spatial"]],
    "the frequency domain": lambda block: [block.domains["frequency"]],
    "both domains": lambda block: list(block.domains.values()),
}


def central(case: Case) -> Case:
    box = tuple(slice(max(0, (side - SIDE) // 2), (side + SIDE) // 2) for side in case.reference.shape)
    return case._replace(image=case.image[box], reference=case.reference[box])


@contextmanager
def silenced(segmenter: Segmenter, part: str) -> Iterator[None]:
    (network,) = segmenter.model.networks.values()
    with ExitStack() as hooks:
        for block in (module for module in network.modules() if isinstance(module, SWinMambaBlock)):
            for module in SILENCED[part](block):
                hooks.enter_context(module.register_forward_hook(lambda *call: torch.zeros_like(call[-1])))
        yield


def vessel_under_ends(segmenter: Segmenter, case: Case) -> np.ndarray:
    """For the finest strings that start on a vessel: the vessel's share of their end windows, as learned,
    if straight and if bent the other way; and how far those windows moved."""
    learned, side = windows_in_image(segmenter, case.image, View())
    with silenced(segmenter, "the offsets"):
        straight, _ = windows_in_image(segmenter, case.image, View())
    density = ndimage.uniform_filter(case.reference.astype(float), side)

    def share(corners: np.ndarray) -> np.ndarray:
        return ndimage.map_coordinates(density, np.moveaxis(corners + side // 2, -1, 0), order=1)

    on_vessel = share(straight[:, :, straight.shape[2] // 2]) > 0.2
    learned, straight = (corners[on_vessel][:, [0, -1]] for corners in (learned, straight))
    shares = [share(corners).mean() for corners in (learned, straight, 2 * straight - learned)]
    return np.array([*shares, np.linalg.norm(learned - straight, axis=-1).mean()])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("dataset_id", type=int)
    parser.add_argument("model")
    parser.add_argument("fold", type=int)
    arguments = parser.parse_args()
    cases = list(
        map(central, held_out_cases(find_dataset("nnUNet_raw", arguments.dataset_id), arguments.fold))
    )
    segmenter = Segmenter.load(arguments.model, folds=[arguments.fold], connect=False)
    rows = []
    for part in SILENCED:
        with silenced(segmenter, part):
            rows.append(
                [part, *format_means(scores_of(record(case, segmenter(case.image)) for case in cases))]
            )
    print(markdown_table(["set to zero", "Dice", "clDice", "reach"], rows))
    print(
        "\nVessel under the end windows: {:.3f} as learned, {:.3f} if straight, {:.3f} if bent the other "
        "way. They moved by {:.1f} pixels.".format(
            *np.mean([vessel_under_ends(segmenter, case) for case in cases], 0)
        )
    )


if __name__ == "__main__":
    main()
