from pathlib import Path
from typing import Any

import click

from nnunetv2_swinmamba.cli.options import classes_option, dataset_option, device_option, groups_option
from nnunetv2_swinmamba.cli.plan import overrides_from, setting_options


@click.command()
@dataset_option
@click.option("--trainer", default="nnUNetTrainerSWinMamba")
@click.option("--plans", default="nnUNetPlans", help="Existing plans, or a name for the settings given here.")
@setting_options
@device_option
@click.option(
    "--report", type=click.Path(file_okay=False, path_type=Path), help="[default: in the results folder]"
)
def crossval(
    dataset_id: int, trainer: str, plans: str, device: str | None, report: Path | None, **settings: Any
) -> None:
    """Plan, train every fold and report the held-out scores.

    Run it again to go on where it stopped.

    \b
      swinmamba crossval -d 1
      swinmamba crossval -d 1 --plans brief --epochs 4
    """
    from nnunetv2_swinmamba.inference.devices import choose_device
    from nnunetv2_swinmamba.workflows.crossval import cross_validate

    overrides = overrides_from(**settings)
    evaluation, page = cross_validate(dataset_id, trainer, plans, overrides, choose_device(device), report)
    click.echo(evaluation.table(each_case=False))
    click.echo(f"Report: {page}")


@click.command()
@click.argument("output", metavar="OUT", type=click.Path(file_okay=False, path_type=Path))
@device_option
def demo(output: Path, device: str | None) -> None:
    """Convert, plan, train and predict on generated images.

    It takes a few minutes, downloads nothing, and keeps its data and results in OUT.

    \b
      swinmamba demo demo-output
    """
    from nnunetv2_swinmamba.inference.devices import choose_device
    from nnunetv2_swinmamba.workflows.demo import PICTURE, run_demo

    click.echo(run_demo(output, choose_device(device), click.echo).table())
    click.echo(f"Picture: {output / PICTURE} (blue: found, red: missed, yellow: false)")
    click.echo(f"Report: {output / 'report' / 'report.html'}")


@click.command()
@click.argument("images", required=False, type=click.Path(exists=True, path_type=Path))
@click.argument("labels", required=False, type=click.Path(exists=True, path_type=Path))
@click.option(
    "--corrected",
    metavar="RESULTS",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="In place of IMAGES and LABELS: a folder of predict, whose edited masks are the labels.",
)
@click.option("-m", "--model", required=True, help="fundus, octa, coronary, or a model's folder.")
@click.option(
    "-o", "--output", required=True, type=click.Path(file_okay=False, path_type=Path), help="A new folder."
)
@click.option("--steps", type=click.IntRange(min=1), default=1000, help="Of one crop each.")
@groups_option
@classes_option
@device_option
def finetune(**options: Any) -> None:
    """Adapt a model to your own labelled images.

    A fifth of them is held out, and scored before and after. Run it again to go on where it stopped.

    \b
      swinmamba finetune photos/ masks/ -m fundus -o my-model
      swinmamba finetune --corrected out -m fundus -o my-model
    """
    from nnunetv2_swinmamba.workflows import finetune as workflow

    before, after = workflow.finetune(workflow.Request(**options), click.echo)
    if after["dice"] < before["dice"]:
        click.echo(f"The held-out images got worse. Keep {options['model']}, or label more images.")
    click.echo(f"Next: swinmamba predict IMAGES -m {options['output']} -o OUT")
