import multiprocessing
import os
import shutil
from functools import partial

import numpy as np
import pytest
import torch
from batchgeneratorsv2.transforms.spatial.mirroring import MirrorTransform
from commands import TRAINER, edited_json
from nnunetv2.run.run_training import maybe_load_checkpoint
from nnunetv2.training.dataloading.nnunet_dataset import nnUNetDatasetBlosc2
from nnunetv2.training.nnUNetTrainer.nnUNetTrainer import nnUNetTrainer
from trainers import BRIEF, PREPROCESSED, RAW, brief, trainer

from nnunetv2_swinmamba import Segmenter
from nnunetv2_swinmamba.network.local_contrast import local_contrast
from nnunetv2_swinmamba.training import presets
from nnunetv2_swinmamba.training.augmentation.pipeline import SCALES
from nnunetv2_swinmamba.training.plans import write_plans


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


@pytest.mark.parametrize(
    "name", [name for name in presets.__all__ if "Stock" not in name and "epochs" not in name]
)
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
    torch.testing.assert_close(loaded.forward(images), loaded.decoder(loaded.encoder(local_contrast(images))))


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
    assert min(crop) >= 48 * SCALES["photograph"][1]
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
    shutil.rmtree(workspace / RAW)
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


def test_the_cuda_path_runs_on_the_cpu(workspace, monkeypatch):
    """Float16 autocast, the gradient scaler, torch.compile and workers, through a stop and a second start."""
    monkeypatch.setenv("nnUNet_n_proc_DA", "2")
    monkeypatch.setattr(nnUNetTrainer, "_do_i_compile", lambda _: True)
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend="aot_eager"))
    torch.compiler.reset()
    precisions = set()

    def as_on_cuda(resume):
        write_plans(
            1, "cuda", BRIEF | {"widths": [16, 16], "epochs": 2, "iterations": 3, "skeleton_recall": 0.2}
        )
        training = trainer(plans="cuda")
        training.grad_scaler = torch.GradScaler("cpu", init_scale=256.0)
        training.initialize()
        maybe_load_checkpoint(training, resume, False)
        training.network.register_forward_hook(lambda _, __, output: precisions.add(output[0].dtype))
        return training

    first = as_on_cuda(resume=False)
    first.num_epochs = 1
    first.run_training()
    second = as_on_cuda(resume=True)
    second.run_training()
    second.perform_actual_validation()
    assert isinstance(second.network, torch._dynamo.OptimizedModule)
    assert second.dataloader_train.num_processes == 2
    assert torch.float16 in precisions
    assert {int(state["step"]) for state in second.optimizer.state.values()} == {6}
    assert second.grad_scaler.state_dict()["_growth_tracker"] == 6
    with torch.autocast("cpu", torch.float16):  # a break in the graph would cost a GPU its speed
        torch.compile(second.network._orig_mod.train(), fullgraph=True)(torch.randn(1, 1, 32, 32), True)


def test_forked_workers_draw_their_own_random_numbers(workspace, monkeypatch):
    def draw(self, data_dict, **_):
        return data_dict | {"image": torch.rand_like(data_dict["image"])}

    monkeypatch.setenv("nnUNet_n_proc_DA", "2")
    monkeypatch.setattr(MirrorTransform, "apply", draw)
    training = brief()
    training.initialize()
    loaders = training.get_dataloaders()
    draws = [next(loaders[0])["data"].sum().item() for _ in range(30)]
    for loader in loaders:
        loader._finish()
    assert len(set(draws)) == len(draws)


def test_the_centre_line_loss_reaches_the_weights(workspace):
    def first_loss(weight):
        training = brief(plans=f"weight{weight}", skeleton_recall=weight, iterations=1, oversampling=1)
        training.run_training()
        return training.logger.get_value("train_losses", -1)

    assert first_loss(2) - first_loss(0) == pytest.approx(2 * 0.95, abs=0.1)  # it misses nearly all at first


def test_the_rate_rises_over_the_warm_up_and_then_decays(workspace):
    training, rates = brief(iterations=10, warmup=0.4), []
    training.initialize()
    training.optimizer.register_step_pre_hook(
        lambda optimizer, *_: rates.append(optimizer.param_groups[-1]["lr"])
    )
    training.run_training()
    expected = [0.02 * min(1, (step + 1) / 4) * (1 - step / 10) ** 0.9 for step in range(10)]
    assert list(dict.fromkeys(rates)) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("augmentation", "present", "absent"),
    [
        ("nnunet", {"GaussianNoiseTransform", "GammaTransform"}, {"AddSpots"}),
        ("geometric", set(), {"GaussianNoiseTransform", "GammaTransform", "AddSpots"}),
        ("photograph", {"GammaTransform", "AddSpots", "ChangeLight", "ChangeColour"}, set()),
        ("angiogram", {"ChangeLight", "LoseDetail", "AddShutter", "AddLettering"}, {"AddLesions"}),
    ],
)
def test_each_augmentation_has_its_transforms(workspace, augmentation, present, absent):
    transforms = (
        brief(augmentation=augmentation)
        .get_training_transforms([48, 48], (-3, 3), None, (0, 1), False)
        .transforms
    )
    names = {type(getattr(each, "transform", each)).__name__ for each in transforms}
    assert present | {"SpatialTransform", "MirrorTransform"} <= names and not absent & names
    (spatial,) = (each for each in transforms if type(each).__name__ == "SpatialTransform")
    assert spatial.p_rotation > 0 and (spatial.p_scaling == 0) == (augmentation == "geometric")


def test_the_papers_recipe_has_nothing_of_ours(workspace, monkeypatch):
    monkeypatch.delattr(torch.nn.utils, "clip_grad_norm_")
    training = brief(f"{TRAINER}_Paper", learning_rate=1e-4)
    training.run_training()
    assert training.oversample_foreground_percent == 0
    assert {(group["eps"], group["weight_decay"]) for group in training.optimizer.param_groups} == {(1e-8, 0)}
    assert training.network.head[0].bias.abs().max() < 1
