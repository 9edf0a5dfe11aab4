import re

import numpy as np
import pytest
import torch
from commands import TRAINER, edited_json, snapshot, swinmamba
from trainers import brief, trainer

from nnunetv2_swinmamba import Segmenter
from nnunetv2_swinmamba.training.plans import write_plans


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--name", "a", "--epochs", 0], "epochs=0"),
        (["--name", "a", "--learning-rate", "nan"], "learning_rate"),
        (["--name", "a", "--set", "epoch=3"], "Unknown setting epoch"),
        (["--name", "a", "--set", "string_length=4"], "must be odd"),
        (["--name", "a", "--set", "seed"], "FIELD=VALUE"),
        (["--name", "nnUNetPlans"], "cannot name plans"),
        (["--name", "../a"], "cannot name plans"),
        (["--name", "a__b"], "cannot name plans"),
        (["--name", "tiny", "--epochs", 5], "exists with other content"),
    ],
)
def test_plan_refuses_bad_requests(workspace, options, message):
    before = snapshot(workspace)
    assert message in swinmamba("plan", "-d", 1, *options, fails=True)
    assert snapshot(workspace) == before


def test_plans_cannot_contradict_a_named_trainer(workspace):
    with pytest.raises(SystemExit, match="variant m3 and the trainer for m2"):
        brief(f"{TRAINER}_M2", variant="m3")


def test_plans_for_another_network_point_to_the_trainer_that_trains_it(workspace):
    with edited_json(write_plans(1, "ResEnc", {})) as plans:
        architecture = plans["configurations"]["2d"]["architecture"]
        architecture["network_class_name"] = architecture["network_class_name"].replace(
            "PlainConv", "ResidualEncoder"
        )
    with pytest.raises(SystemExit, match=r"ResidualEncoderUNet.*_StockNetwork"):
        trainer(plans="ResEnc")


def test_plan_names_the_way_to_give_the_stock_recipe_its_schedule(workspace):
    options = (
        "--epochs",
        2,
        "--iterations",
        1,
        "--batch-size",
        1,
        "--patch-size",
        32,
        "--set",
        "validation_iterations=1",
    )
    (name,) = re.findall(r"-tr (\w+_StockTrainer)", swinmamba("plan", "-d", 1, "--name", "short", *options))
    training = trainer(plans="short", name=name)
    training.run_training()
    training.perform_actual_validation()
    assert (training.current_epoch, training.num_iterations_per_epoch, training.batch_size) == (2, 1, 1)
    assert (type(training.optimizer), training.enable_deep_supervision) == (torch.optim.SGD, True)
    assert Segmenter.load(training.output_folder)(np.eye(40)).shape == (40, 40)
    assert trainer(plans="short", name=name, resume=True).current_epoch == 2


def test_plans_can_start_from_other_plans(workspace):
    swinmamba("plan", "-d", 1, "--name", "longer", "--from", "tiny", "--epochs", 7)
    settings = trainer(plans="longer").settings
    assert (settings.epochs, settings.widths) == (7, (8, 16))
    assert "no plans named" in swinmamba("plan", "-d", 1, "--name", "a", "--from", "absent", fails=True)


def test_a_trainer_of_few_epochs_has_them(workspace):
    assert trainer(plans="nnUNetPlans", name="nnUNetTrainerSWinMamba_20epochs").num_epochs == 20
