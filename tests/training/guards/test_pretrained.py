from pathlib import Path

import pytest
import torch
from commands import MODEL, TRAINER, swinmamba
from nnunetv2.run import run_training
from nnunetv2.run.load_pretrained_weights import load_pretrained_weights
from trainers import brief

from nnunetv2_swinmamba import SWinMambaUNet
from nnunetv2_swinmamba.models.loading import load_model
from nnunetv2_swinmamba.training.guards.safe_trainer import SafeTrainer


def test_pretrained_weights_serve_other_classes(workspace):
    network = SWinMambaUNet(1, 5, widths=(8, 16), block_stages=(1,), expand=0.25)
    load_pretrained_weights(network, workspace / MODEL / "fold_0" / "checkpoint_final.pth")
    assert network.encoder[1][-1].tokenizer.offsets.weight.any()


WEIGHTS = MODEL / "fold_0" / "checkpoint_final.pth"


def test_a_run_killed_before_its_first_save_does_not_go_on_from_scratch(workspace):
    brief(weights=workspace / WEIGHTS)
    with pytest.raises(SystemExit, match=f"without --c, and with -pretrained_weights {workspace / WEIGHTS}"):
        brief(resume=True).run_training()
    brief(weights=workspace / WEIGHTS).run_training()
    assert brief(resume=True).current_epoch == 1


@pytest.mark.parametrize(
    ("setting", "value"), [("local_contrast", True), ("string_stride", 3), ("states", 4), ("downscale", 2)]
)
def test_weights_from_other_settings_are_refused_by_name(workspace, setting, value):
    other = brief(plans="other", **{setting: value})
    other.run_training()
    with pytest.raises(SystemExit, match=rf"{setting} \(was {value}, now"):
        default = getattr(SWinMambaUNet(1, 2).architecture, setting)
        brief(weights=Path(other.output_folder, "checkpoint_final.pth"), **{setting: default})


@pytest.fixture
def started_from(workspace, monkeypatch):
    """The network with which nnUNetv2_train would begin, with stock plans and -pretrained_weights."""
    trainers = []
    monkeypatch.setattr(SafeTrainer, "run_training", lambda trainer: trainers.append(trainer))
    monkeypatch.setattr(SafeTrainer, "perform_actual_validation", lambda *_: None)

    def network(weights):
        run_training.run_training(
            "1", "2d", 0, TRAINER, pretrained_weights=str(weights), device=torch.device("cpu")
        )
        return trainers[-1].network

    return network


def test_weights_of_an_earlier_release_serve(started_from):
    weights = Path(__file__).parents[2] / "stored/version2/results/fold_0/checkpoint_final.pth"
    stored = torch.load(weights, weights_only=False)
    loaded = started_from(weights).state_dict()
    assert torch.equal(loaded["encoder.0.0.weight"], stored["network_weights"]["encoder.0.0.weight"])


def test_an_exported_model_serves_and_brings_its_network(started_from, workspace, tmp_path):
    swinmamba("export", workspace / MODEL, "-o", tmp_path / "exported")
    expected = load_model(tmp_path / "exported").networks["0"]
    for weights in (tmp_path / "exported", tmp_path / "exported/fold_0.safetensors"):
        network = started_from(weights)
        assert network.architecture == expected.architecture
        assert all(map(torch.equal, network.parameters(), expected.parameters()))
    assert run_training.load_pretrained_weights is load_pretrained_weights
    assert torch.equal(
        started_from("octa").encoder[0][0].weight,
        load_model("octa").networks["all"].encoder[0][0].weight,
    )
