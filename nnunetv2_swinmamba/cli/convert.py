from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from nnunetv2_swinmamba.cli.options import classes_option, dataset_option, groups_option

_PATH = click.Path(path_type=Path)
_PROJECTIONS = [f"{scan}({slab})" for scan in ("OCTA", "OCT") for slab in ("ILM_OPL", "FULL", "OPL_BM")]


_overwrite_option = click.option(
    "--overwrite", is_flag=True, help="Replace this id's raw and preprocessed data. Trained models stay."
)


def _dataset_options(command: Callable[..., None]) -> Callable[..., None]:
    folds = click.option("--folds", type=click.IntRange(min=2), default=5, help="Cross-validation folds.")
    return dataset_option(folds(_overwrite_option(command)))


def _announce(folder: Path, dataset_id: int) -> None:
    click.echo(f"Wrote {len(list((folder / 'labelsTr').iterdir()))} cases to {folder}")
    click.echo(f"Next: nnUNetv2_plan_and_preprocess -d {dataset_id} -c 2d")


@click.group()
def convert() -> None:
    """Turn images and labels into what nnU-Net reads."""


@convert.command("chase-db1")
@click.argument("source", type=_PATH)
@_dataset_options
def chase_db1(**options: Any) -> None:
    """CHASE-DB1, from its folder or zip. A child's two eyes share a fold.

    Example: swinmamba convert chase-db1 CHASEDB1.zip -d 501
    """
    from dataset_conversion.chase_db1 import convert_chase_db1

    _announce(convert_chase_db1(**options), options["dataset_id"])


@convert.command()
@click.argument("sources", metavar="SOURCE...", type=_PATH, nargs=-1, required=True)
@_dataset_options
@click.option("--field", type=click.Choice(["6mm", "3mm"]), default="6mm", help="Field of view.")
@click.option("--projection", type=click.Choice(_PROJECTIONS), default="OCTA(ILM_OPL)", help="Input image.")
def octa500(**options: Any) -> None:
    """OCTA-500's large vessels, from the folders or zips of either release.

    Example: swinmamba convert octa500 OCTA-500/ -d 502 --field 3mm --projection 'OCTA(FULL)'
    """
    from dataset_conversion.octa500 import convert_octa500

    _announce(convert_octa500(**options), options["dataset_id"])


@convert.command()
@click.argument("source", type=_PATH)
@_dataset_options
def dca1(**options: Any) -> None:
    """DCA1, from its folder or zip. Images of one vessel tree share a fold.

    Example: swinmamba convert dca1 Database_134_Angiograms/ -d 503
    """
    from dataset_conversion.dca1 import convert_dca1

    _announce(convert_dca1(**options), options["dataset_id"])


@convert.command()
@click.argument("source", type=_PATH)
@dataset_option
@_overwrite_option
def arcade(**options: Any) -> None:
    """ARCADE's syntax task, from its folder or zip. Fold 0 is the official split into train and val.

    Example: swinmamba convert arcade arcade.zip -d 505
    """
    from dataset_conversion.arcade import convert_arcade

    _announce(convert_arcade(**options), options["dataset_id"])


@convert.command()
@click.argument("images", type=_PATH)
@click.argument("labels", type=_PATH)
@_dataset_options
@click.option("--name", required=True, help="The data set becomes DatasetID_NAME.")
@groups_option
@classes_option
def folder(**options: Any) -> None:
    """Your own images and vessel masks, paired by name. IMAGES and LABELS are folders or zips.

    LABELS may also be a COCO file.

    Example: swinmamba convert folder photos/ masks/ -d 504 --name Clinic --groups '^(patient[0-9]+)'
    """
    from dataset_conversion.folder import convert_folder

    _announce(convert_folder(**options), options["dataset_id"])


@convert.command()
@click.argument("inputs", metavar="INPUT...", type=_PATH, nargs=-1, required=True)
@dataset_option
@click.option("-o", "--output", type=_PATH, required=True, help="The folder for nnUNetv2_predict -i.")
def images(inputs: tuple[Path, ...], dataset_id: int, output: Path) -> None:
    """New pictures, as nnUNetv2_predict wants them for the models of data set ID.

    Example: swinmamba convert images new_photos/ -d 501 -o prepared/
    """
    from dataset_conversion.prediction_inputs import convert_images

    click.echo(f"Wrote {len(convert_images(inputs, dataset_id, output))} images to {output}")
