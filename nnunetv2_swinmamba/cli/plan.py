from collections.abc import Callable
from typing import Any

import click

from nnunetv2_swinmamba.cli.options import dataset_option

_SETTING_OPTIONS = (
    click.option("--epochs", type=int, help="Of 250 steps each, unless you set --iterations."),
    click.option("--iterations", type=int, help="Steps in an epoch."),
    click.option("--patch-size", type=int, help="Side of a training crop, in pixels."),
    click.option("--batch-size", type=int, help="Crops in a step."),
    click.option("--learning-rate", type=float, help="The rate after the warm-up."),
    click.option(
        "--set",
        "assignments",
        multiple=True,
        metavar="FIELD=VALUE",
        help="Any other setting, such as body=lean or widths=8,16,32,64. docs/training.md has them.",
    ),
)


def setting_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_SETTING_OPTIONS):
        command = option(command)
    return command


def overrides_from(assignments: tuple[str, ...], **options: Any) -> dict[str, Any]:
    overrides: dict[str, Any] = {}
    for assignment in assignments:
        field, equals, value = assignment.partition("=")
        if not equals:
            raise click.BadParameter(f"{assignment!r} is not FIELD=VALUE", param_hint="--set")
        field = field.strip().replace("-", "_")
        overrides[field] = value.strip("[]()").split(",") if field in ("widths", "block_stages") else value
    return overrides | {field: value for field, value in options.items() if value is not None}


@click.command()
@dataset_option
@click.option("--name", required=True, help="Name of the new plans, for -p.")
@click.option("--from", "base", default="nnUNetPlans", metavar="PLANS", help="The plans to start from.")
@setting_options
@click.option("--overwrite", is_flag=True, help="Replace plans of that name. Trained models are not touched.")
def plan(dataset_id: int, name: str, base: str, overwrite: bool, **settings: Any) -> None:
    """Write plans that override training settings.

    Run it after nnUNetv2_plan_and_preprocess. To train twice as long as by default:

    \b
      swinmamba plan -d 1 --name long --epochs 48
      nnUNetv2_train 1 2d 0 -tr nnUNetTrainerSWinMamba -p long
    """
    from nnunetv2_swinmamba.training.plans import write_plans

    click.echo(f"Wrote {write_plans(dataset_id, name, overrides_from(**settings), overwrite, base)}")
    trainer = "nnUNetTrainerSWinMamba" + "_StockNetwork" * ("ResEnc" in base)
    click.echo(f"Next: nnUNetv2_train {dataset_id} 2d 0 -tr {trainer} -p {name}")
    click.echo("Without a GPU, add -device cpu.")
    click.echo(
        "Only the trainers nnUNetTrainerSWinMamba* read these settings. To give nnU-Net's own network and "
        "recipe this schedule, use -tr nnUNetTrainerSWinMamba_StockTrainer."
    )
