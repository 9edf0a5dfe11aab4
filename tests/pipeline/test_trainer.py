import json
import multiprocessing
import os

import numpy as np
import pytest
import torch
from commands import MODEL, TINY, TRAINER, edited_json, snapshot, swinmamba
from nnunetv2.run.load_pretrained_weights import load_pretrained_weights
from nnunetv2.run.run_training import get_trainer_from_args, maybe_load_checkpoint
from nnunetv2.training.dataloading.nnunet_dataset import nnUNetDatasetBlosc2

from nnunetv2_swinmamba import Segmenter, SWinMambaUNet
from nnunetv2_swinmamba.network.local_contrast import local_contrast
from nnunetv2_swinmamba.training import guarded, presets
from nnunetv2_swinmamba.training.augmentation import PHOTOGRAPH_SCALES
from nnunetv2_swinmamba.training.plans import write_plans

PREPROCESSED = "nnUNet_preprocessed/Dataset001_Trees"
BRIEF = TINY | {"widths": [8, 16], "block_stages": [1], "epochs": 1, "iterations": 2}


@pytest.fixture(autouse=True)
def quick_and_contained(monkeypatch):
    monkeypatch.setattr(
        "nnunetv2.training.logging.nnunet_logger.MetaLogger.plot_progress_png", lambda *_: None
    )
    threads = torch.get_num_threads()
    yield
    torch.set_num_threads(threads)


def trainer(fold=0, plans="tiny", name=TRAINER, configuration="2d", device="cpu", resume=False):
    built = get_trainer_from_args("1", configuration, fold, name, plans, resume, torch.device(device))
    maybe_load_checkpoint(built, resume, False)
    return built


def brief(name=TRAINER, resume=False, **overrides):
    write_plans(1, "brief", BRIEF | overrides)
    return trainer(plans="brief", name=name, resume=resume)


def test_other_settings_are_refused_by_name_before_anything_is_written(workspace):
    swinmamba("plan", "-d", 1, "--name", "tiny", "--epochs", 9, "--set", "states=4", "--overwrite")
    before = sorted((workspace / MODEL).rglob("*")), snapshot(workspace / MODEL)
    for fold, resume in ((1, False), (0, True)):
        with pytest.raises(SystemExit, match=r"states \(was 8, now 4\).*epochs \(was 2, now 9\)"):
            trainer(fold, resume=resume)
    assert (sorted((workspace / MODEL).rglob("*")), snapshot(workspace / MODEL)) == before


def test_other_labels_or_folds_are_refused(workspace):
    with edited_json(workspace / PREPROCESSED / "splits_final.json") as splits:
        splits.reverse()
    with edited_json(workspace / PREPROCESSED / "dataset.json") as dataset:
        dataset["labels"]["vein"] = 2
    with pytest.raises(SystemExit, match=r"labels.vein.*cases of the folds"):
        trainer(1)


def test_a_run_outlives_a_change_of_defaults(workspace, monkeypatch):
    monkeypatch.setattr(presets.nnUNetTrainerSWinMamba, "preset", {"states": 3})
    assert trainer(resume=True).settings.states == 8


def test_a_second_start_does_not_overwrite_the_first(workspace):
    before = snapshot(workspace / MODEL)
    with pytest.raises(SystemExit, match=r"Add --c to continue.*start anew"):
        trainer().run_training()
    assert snapshot(workspace / MODEL) == before


def test_a_fold_past_the_last_is_refused(workspace):
    for fold in (2, -1):
        with pytest.raises(SystemExit, match="has 2 folds"):
            trainer(fold)


def test_a_3d_configuration_is_refused(workspace):
    with edited_json(workspace / PREPROCESSED / "tiny.json") as plans:
        plans["configurations"]["3d_fullres"] = {"inherits_from": "2d", "patch_size": [32, 32, 32]}
    for configuration in ("3d_fullres", "3d_lowres"):
        with pytest.raises(SystemExit, match="2D network"):
            trainer(configuration=configuration)


def test_a_missing_gpu_names_the_option(workspace, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(SystemExit, match="add -device cpu"):
        trainer(device="cuda")


def test_a_batch_smaller_than_the_gpu_count_is_refused(workspace, monkeypatch):
    monkeypatch.setattr(torch.distributed, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.distributed, "get_world_size", lambda: 4)
    with pytest.raises(SystemExit, match="batch of 2 cannot be shared among 4"):
        trainer()


def test_the_cpu_is_not_oversubscribed(workspace, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    torch.set_num_threads(4)
    children = multiprocessing.active_children()
    brief().on_train_start()
    assert torch.get_num_threads() == 1
    assert multiprocessing.active_children() == children
    assert "nnUNet_n_proc_DA" not in os.environ


def test_training_beside_augmentation_workers(workspace, monkeypatch):
    monkeypatch.setenv("nnUNet_n_proc_DA", "1")
    training = brief(skeleton_recall=0.5)
    training.run_training()
    assert training.dataloader_train.num_processes == 1
    assert np.isfinite(training.logger.get_value("train_losses", -1))


def test_a_kill_during_a_save_costs_only_the_steps_since_the_last(workspace, monkeypatch):
    schedule = {"epochs": 2, "iterations": 4}
    killed, save = brief(**schedule), torch.save

    def save_until_killed(checkpoint, path):
        if killed.lr_scheduler.completed_steps == 7:
            open(path, "wb").close()  # noqa: PTH123
            raise KeyboardInterrupt
        save(checkpoint, path)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(guarded, "SECONDS_BETWEEN_SAVES", -1)
        patch.setattr(torch, "save", save_until_killed)
        killed.run_training()
    resumed = brief(resume=True, **schedule)
    assert (resumed.current_epoch, resumed.lr_scheduler.completed_steps) == (1, 6)
    assert resumed.optimizer.param_groups[1]["lr"] == pytest.approx(0.02 * (1 - 6 / 8) ** 0.9)
    resumed.run_training()
    assert {int(state["step"]) for state in resumed.optimizer.state.values()} == {8}
    assert {len(values) for values in resumed.logger.get_checkpoint().values()} == {2}


@pytest.mark.parametrize("bad_step", [3, 4])
def test_divergence_stops_training_and_keeps_the_last_good_checkpoint(workspace, bad_step):
    training = brief(epochs=3)
    training.initialize()

    def diverge(*_):
        if training.lr_scheduler.completed_steps + 1 == bad_step:
            training.network.head[0].bias.data.fill_(torch.nan)

    training.optimizer.register_step_post_hook(diverge)
    with pytest.raises(SystemExit, match=r"stopped in epoch 1.*not finite"):
        training.run_training()
    resumed = brief(resume=True, epochs=3)
    assert resumed.current_epoch == 1
    assert all(parameter.isfinite().all() for parameter in resumed.network.parameters())


@pytest.mark.parametrize("name", [name for name in presets.__all__ if "Stock" not in name])
def test_every_named_trainer_trains_its_variant(workspace, name):
    training = brief(name, iterations="pass")
    training.run_training()
    suffix = name.partition("_")[2].lower()
    assert training.network.architecture.variant == ("full" if suffix in ("", "paper") else suffix)
    assert training.lr_scheduler.completed_steps == 2  # three cases in batches of two


def test_the_stock_network_trains_under_our_recipe_and_predicts(workspace):
    training = brief(f"{TRAINER}_StockNetwork", patch_size=32, local_contrast=True)
    training.run_training()
    network = training.network
    assert [stage[0].output_channels for stage in network.encoder.stages] == [32, 64, 128, 256]
    assert network.decoder.seg_layers[-1].bias[1] < -2.5
    assert all(p in training.optimizer.state for p in network.parameters() if p.requires_grad)
    loaded = Segmenter.load(training.output_folder, device="cpu").model.networks["0"]
    images = torch.randn(1, 1, 32, 32)
    torch.testing.assert_close(loaded(images), network(images))
    torch.testing.assert_close(loaded(images), loaded.forward(local_contrast(images)))


def test_the_stock_network_gets_the_same_gradient_from_one_crop_as_from_two(workspace):
    """torch's instance norm on the CPU would break this if the gradient came channels last."""
    training = brief(f"{TRAINER}_StockNetwork", patch_size=32)
    training.initialize()
    images, labels = torch.randn(1, 1, 32, 32).double(), torch.randint(2, (1, 1, 32, 32))
    network = training.network.double()
    one, two = (
        torch.autograd.grad(
            training.loss(network(images.repeat(count, 1, 1, 1)), labels.repeat(count, 1, 1, 1)),
            next(network.parameters()),
        )
        for count in (1, 2)
    )
    torch.testing.assert_close(one, two)


def test_shrunk_photographs_still_fill_the_patch(workspace):
    training = brief(augmentation="photograph", local_contrast=True)
    training.run_training()
    crop = training.configure_rotation_dummyDA_mirroring_and_inital_patch_size()[2]
    assert min(crop) >= 48 * PHOTOGRAPH_SCALES[1]
    assert np.isfinite(training.logger.get_value("train_losses", -1))


def test_the_stock_plans_serve_as_they_are(workspace):
    training = trainer(plans="nnUNetPlans", name=f"{TRAINER}_Paper")
    training.initialize()
    assert training.configuration_manager.patch_size == [128, 128]  # the images are smaller than 256
    assert (training.batch_size, training.num_epochs, training.num_iterations_per_epoch) == (1, 800, 3)
    assert (type(training.optimizer), training.initial_lr) == (torch.optim.AdamW, 1e-4)


def test_a_and_d_are_spared_weight_decay(workspace):
    training = brief()
    training.initialize()
    decay = {p: group["weight_decay"] for group in training.optimizer.param_groups for p in group["params"]}
    mamba = training.network.encoder[1][-1].domains["spatial"].forward_mamba
    assert (decay[mamba.A_log], decay[mamba.D], decay[mamba.in_proj.weight]) == (0, 0, 0.01)


def test_pretrained_weights_serve_other_classes(workspace):
    network = SWinMambaUNet(1, 5, widths=(8, 16), block_stages=(1,))
    load_pretrained_weights(network, workspace / MODEL / "fold_0" / "checkpoint_final.pth")
    assert network.encoder[1][-1].tokenizer.offsets.weight.any()


@pytest.mark.parametrize(
    ("description", "outputs"),
    [
        ({"labels": {"background": 0, "artery": 1, "vein": 2}}, 3),
        ({"labels": {"background": 0, "vessel": 1, "ignore": 2}}, 2),
        ({"labels": {"background": 0, "vessel": [1, 2], "vein": 2}, "regions_class_order": [1, 2]}, 2),
        (
            {
                "labels": {"background": 0, "vessel": [1, 2], "vein": 2, "ignore": 3},
                "regions_class_order": [1, 2],
            },
            2,
        ),
    ],
)
def test_any_channels_classes_regions_and_the_ignore_label(workspace, description, outputs):
    with edited_json(workspace / PREPROCESSED / "dataset.json") as dataset:
        dataset |= description | {"channel_names": {"0": "a", "1": "b"}}
    highest = description["labels"].get("ignore", 2)
    cases = nnUNetDatasetBlosc2(str(workspace / PREPROCESSED / "nnUNetPlans_2d"))
    for case in cases.identifiers:
        image, label, _, properties = cases.load_case(case)
        image, label = np.concatenate([image[:], -image[:]]), label[:].copy()
        label[..., :20, :] *= 2
        label[..., -20:, :] = highest
        properties["class_locations"][(-1, *range(highest))] = properties["class_locations"][1]
        for file in (workspace / PREPROCESSED / "nnUNetPlans_2d").glob(f"{case}*"):
            file.unlink()
        cases.save_case(image, label, properties, f"{cases.source_folder}/{case}")
    training = brief(skeleton_recall=0.5)
    training.run_training()
    assert training.network(torch.zeros(1, 2, 8, 8)).shape[1] == outputs
    assert np.isfinite([training.logger.get_value(loss, -1) for loss in ("train_losses", "val_losses")]).all()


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


def test_crossval_goes_on_where_it_stopped(workspace):
    finished = (workspace / MODEL / "fold_0" / "checkpoint_final.pth").read_bytes()
    output = swinmamba("crossval", "-d", 1, "--plans", "tiny", "--device", "cpu")
    assert (workspace / MODEL / "fold_0" / "checkpoint_final.pth").read_bytes() == finished
    assert len(json.loads((workspace / MODEL / "report" / "scores.json").read_text())["cases"]) == 6
    assert "report.html" in output
    assert "--plans NAME" in swinmamba("crossval", "-d", 1, "--epochs", 1, fails=True)
    assert "no plans named" in swinmamba("crossval", "-d", 1, "--plans", "other", fails=True)
