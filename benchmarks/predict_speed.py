"""`swinmamba predict` against `nnUNetv2_predict` with stock nnU-Net's default plan, on the CPU.

    python benchmarks/predict_speed.py ID MODEL IMAGE

ID is a planned data set, and MODEL one of ours trained on it. Both commands run whole, from start-up to
the written mask, with one fold and their defaults. The stock network is untrained, which takes the same time.
"""

import argparse
import io
import os
import shutil
import statistics
import subprocess
import time
from contextlib import redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from nnunetv2.run.run_training import get_trainer_from_args

from dataset_conversion.prediction_inputs import convert_images
from nnunetv2_swinmamba.models.loading import load_model


def write_untrained_stock_model(dataset_id: int) -> None:
    with redirect_stdout(io.StringIO()):
        trainer = get_trainer_from_args(str(dataset_id), "2d", 0, device=torch.device("cpu"))
        trainer.initialize()
        trainer.configure_rotation_dummyDA_mirroring_and_inital_patch_size()
    trainer.save_checkpoint(str(Path(trainer.output_folder, "checkpoint_final.pth")))
    preprocessed, results = Path(trainer.preprocessed_dataset_folder_base), Path(trainer.output_folder_base)
    shutil.copy(preprocessed / "nnUNetPlans.json", results / "plans.json")
    shutil.copy(preprocessed / "dataset.json", results)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("dataset_id", type=int)
    parser.add_argument("model")
    parser.add_argument("image", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    fold = next(iter(load_model(arguments.model).networks))
    with TemporaryDirectory() as scratch:
        os.environ["nnUNet_results"] = scratch  # noqa: SIM112
        write_untrained_stock_model(arguments.dataset_id)
        prepared = Path(scratch, "prepared")
        convert_images([arguments.image], arguments.dataset_id, prepared)
        ours = "swinmamba", "predict", arguments.image, "-m", arguments.model, "-f", fold, "--device", "cpu"
        stock = (
            "nnUNetv2_predict",
            "-i",
            prepared,
            "-d",
            arguments.dataset_id,
            "-c",
            "2d",
            "-f",
            0,
            "-device",
            "cpu",
        )
        commands = {
            "swinmamba predict": ours,
            "nnUNetv2_predict": stock,
            "nnUNetv2_predict -npp 0 -nps 0 (no workers to start)": (*stock, "-npp", 0, "-nps", 0),
        }
        seconds: dict[str, list[float]] = {name: [] for name in commands}
        for _ in range(arguments.rounds):
            for name, command in commands.items():
                with TemporaryDirectory() as output:
                    start = time.perf_counter()
                    subprocess.run([*map(str, command), "-o", output], check=True, capture_output=True)
                    seconds[name].append(time.perf_counter() - start)
    for name, values in seconds.items():
        print(f"| `{name}` | {statistics.median(values):.1f} s |")


if __name__ == "__main__":
    main()
