from importlib.util import find_spec
from pathlib import Path
from typing import Any

import click

from nnunetv2_swinmamba.cli.options import checkpoint_option, fold_option, region_option
from nnunetv2_swinmamba.errors import InputError


@click.command()
@click.argument("model")
@click.option(
    "-o", "--output", required=True, type=click.Path(path_type=Path), help="A new folder, or FILE.onnx."
)
@click.option("--onnx", is_flag=True, help="Write one ONNX file. An output that ends in .onnx implies it.")
@fold_option
@checkpoint_option
@click.option("--float16", is_flag=True, help="Half the size, with weights rounded.")
@click.option(
    "--field-diameter",
    type=float,
    help="For fundus models: the round field's, in pixels of the training images. Inputs get scaled to it.",
)
@region_option
def export(model: str, output: Path, onnx: bool, float16: bool, **options: Any) -> None:
    """Save a model as a small folder that is safe to share, or as an ONNX file.

    \b
      swinmamba export $nnUNet_results/Dataset001_DCA1/nnUNetTrainerSWinMamba__cpu__2d -o my-model
      swinmamba export fundus --onnx -o fundus.onnx
    """
    onnx = onnx or output.suffix.lower() == ".onnx"
    if onnx and float16:
        raise InputError("An ONNX file is float32. Leave out --float16.")
    if onnx and not all(map(find_spec, ("onnx", "onnxscript", "onnxruntime"))):
        raise InputError("ONNX export needs further packages: pip install 'nnunetv2-swinmamba[onnx]'")
    from nnunetv2_swinmamba.models.export import export_model
    from nnunetv2_swinmamba.models.loading import load_model
    from nnunetv2_swinmamba.vessels.roles import outputs_named

    loaded = load_model(model, options["folds"], options["checkpoint"])
    if (diameter := options["field_diameter"]) is not None:
        loaded = loaded.changed(field_diameter=diameter)
    if regions := options["regions"]:
        loaded = loaded.changed(outputs=outputs_named(loaded.manifest.description.classes, regions))
    if onnx:
        from nnunetv2_swinmamba.models.onnx_export import export_onnx

        click.echo(f"ONNX Runtime agrees with torch to {export_onnx(loaded, output):.0e}.")
    else:
        export_model(loaded, output, float16)
    click.echo(f"Exported {loaded.title} to {output}")
