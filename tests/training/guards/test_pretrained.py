from pathlib import Path

import pytest
import torch
from commands import MODEL
from nnunetv2.run.load_pretrained_weights import load_pretrained_weights
from trainers import brief

from nnunetv2_swinmamba import SWinMambaUNet


def test_pretrained_weights_serve_other_classes(workspace):
    network = SWinMambaUNet(1, 5, widths=(8, 16), block_stages=(1,))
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
    ("setting", "value"), [("local_contrast", True), ("string_stride", 3), ("states", 4)]
)
def test_weights_from_other_settings_are_refused_by_name(workspace, setting, value):
    other = brief(plans="other", **{setting: value})
    other.run_training()
    with pytest.raises(SystemExit, match=rf"{setting} \(was {value}, now"):
        brief(weights=Path(other.output_folder, "checkpoint_final.pth"))


def test_weights_of_an_earlier_release_serve(workspace):
    weights = Path(__file__).parents[2] / "stored/version2/results/fold_0/checkpoint_final.pth"
    stored = torch.load(weights, weights_only=False)
    architecture = stored["init_args"]["plans"]["configurations"]["2d"]["architecture"]["arch_kwargs"]
    loaded = brief(weights=weights, local_contrast=True, **architecture).network.state_dict()
    assert torch.equal(loaded["encoder.0.0.weight"], stored["network_weights"]["encoder.0.0.weight"])
