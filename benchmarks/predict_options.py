"""What each option of `swinmamba predict` costs and gains, on the cases that one fold held out.

python benchmarks/predict_options.py ID MODEL FOLD [--defaults-only]
"""

import argparse

from held_out import AFTERWARDS, format_means, held_out_cases, markdown_table, score_afterwards, scores_of

from nnunetv2_swinmamba import Segmenter
from nnunetv2_swinmamba.files.nnunet_folders import find_dataset
from nnunetv2_swinmamba.inference.options import Options

TILINGS = [(1.0, False), (0.75, False), (0.5, False), (1.0, True), (0.5, True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("dataset_id", type=int)
    parser.add_argument("model")
    parser.add_argument("fold", type=int)
    parser.add_argument("--defaults-only", action="store_true", help="try no other tile step or mirroring")
    arguments = parser.parse_args()
    cases = list(held_out_cases(find_dataset("nnUNet_raw", arguments.dataset_id), arguments.fold))
    rows = []
    for tile_step, mirror in [(Options.tile_step, Options.mirror)] if arguments.defaults_only else TILINGS:
        segmenter = Segmenter.load(
            arguments.model, folds=[arguments.fold], tile_step=tile_step, mirror=mirror, connect=False
        )
        records = [row for case in cases for row in score_afterwards(case, *segmenter.segment(case.image))]
        means = (format_means(scores_of(records, afterwards=name)) for name in AFTERWARDS)
        rows.append([str(tile_step), "yes" if mirror else "no", *means])
    print("Dice, clDice, Betti-0 error")
    print(markdown_table(["tile step", "mirror", *AFTERWARDS], rows))


if __name__ == "__main__":
    main()
