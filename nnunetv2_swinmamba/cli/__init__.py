"""The `swinmamba` command. Subcommands import what is heavy only when they run, so help is instant."""

import warnings
from typing import Any

import click

from nnunetv2_swinmamba.cli.convert import convert
from nnunetv2_swinmamba.cli.doctor import doctor
from nnunetv2_swinmamba.cli.evaluate import evaluate
from nnunetv2_swinmamba.cli.export import export
from nnunetv2_swinmamba.cli.measure import measure
from nnunetv2_swinmamba.cli.plan import plan
from nnunetv2_swinmamba.cli.predict import predict
from nnunetv2_swinmamba.cli.profile import profile
from nnunetv2_swinmamba.cli.workflows import crossval, demo, finetune
from nnunetv2_swinmamba.errors import BackendError, InputError


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly on this one
        except (InputError, BackendError, OSError) as error:
            raise click.ClickException(str(error)) from error


@click.group(
    cls=_Commands,
    commands=[convert, plan, crossval, finetune, predict, measure, profile, evaluate, export, demo, doctor],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(package_name="nnunetv2-swinmamba")
def main() -> None:
    """Segment blood vessels with SWinMamba and nnU-Net. To see it work: swinmamba demo OUT"""
    # nnU-Net's search for a trainer imports timm, which uses these.
    warnings.filterwarnings("ignore", "`torch.jit", FutureWarning)
