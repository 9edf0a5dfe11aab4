"""Options that several commands have."""

import click

dataset_option = click.option(
    "-d",
    "--dataset-id",
    type=click.IntRange(1, 999),
    required=True,
    metavar="ID",
    help="nnU-Net's data set id.",
)
device_option = click.option("--device", help="cpu, cuda, cuda:1 or mps.  [default: the fastest]")
fold_option = click.option(
    "-f", "--fold", "folds", multiple=True, help="A fold to use; repeatable.  [default: all that finished]"
)
groups_option = click.option(
    "--groups",
    metavar="REGEX|FILE.json",
    help="Each case's patient: the part of its name or path that matches, or a file of {case: group}.",
)
