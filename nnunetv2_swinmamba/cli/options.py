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
    metavar="REGEX|FILE",
    help="Each case's patient: the part of its name or path that matches, or a CSV of image and patient.",
)
classes_option = click.option(
    "--classes",
    metavar="NAME=VALUE,...",
    help="For masks of several classes: each one's value or colour, as in artery=#ff0000,vein=#0000ff.",
)
region_option = click.option(
    "--region",
    "regions",
    multiple=True,
    metavar="CLASS",
    help="A class that is an area, such as the optic disc, and no tree of vessels; repeatable.",
)
pixel_size_option = click.option(
    "--pixel-size",
    metavar="MM|TABLE.csv|disc",
    help="A pixel's side in millimetres, a table of image and pixel_size, or disc, to take each optic disc "
    "as 1.8 mm across.  [default: the file's own]",
)
scan_size_option = click.option(
    "--scan-size", type=float, metavar="MM", help="The side of a square OCT angiogram, such as 3 or 6."
)
checkpoint_option = click.option(
    "--checkpoint",
    type=click.Choice(["final", "best", "latest"]),
    default="final",
    help="Of a results folder. The last two also serve a run that has not finished.",
)
