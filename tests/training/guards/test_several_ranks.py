"""The real trainer on two ranks, started as nnU-Net's `run_ddp` starts it, but on gloo and the CPU."""

import json
import sys
from datetime import timedelta
from unittest.mock import patch

import pytest
import torch
import torch.distributed as dist
from commands import MODEL, TRAINER
from nnunetv2.training.nnUNetTrainer import nnUNetTrainer as stock
from torch.nn.parallel import DistributedDataParallel
from torch.nn.utils import parameters_to_vector
from trainers import BRIEF, trainer

from nnunetv2_swinmamba.training.plans import write_plans

RANKS = 2
DRAWS = 3000


def train(rank, folder):
    """Saves the weights at the end, and the share of crops that are placed on a vessel."""
    store = (folder / "store").as_uri()
    dist.init_process_group("gloo", store, timedelta(minutes=5), world_size=RANKS, rank=rank)
    training = trainer(plans="ranks")
    training.device = torch.device("cpu")  # among several ranks, nnU-Net takes it for a GPU
    initialize = training.initialize

    def let_rank_0_begin():
        dist.barrier()
        initialize()

    # The worst order: rank 0 takes the folder only when rank 1 has begun.
    if rank == 0:
        dist.barrier()
    else:
        training.initialize = let_rank_0_begin
    with (
        patch.object(stock, "DDP", lambda network, device_ids: DistributedDataParallel(network)),
        patch.object(stock.MetaLogger, "plot_progress_png"),
    ):
        training.run_training()
    training.perform_actual_validation()
    dist.destroy_process_group()
    loader = training.dataloader_train.data_loader
    share = sum(loader.get_do_oversample(0) for _ in range(DRAWS)) / DRAWS
    torch.save((parameters_to_vector(training.network.parameters()).tolist(), share), folder / f"{rank}.pt")


def test_two_ranks_train_to_the_end_and_each_oversamples_a_third(workspace, monkeypatch):
    write_plans(1, "ranks", BRIEF | {"batch_size": RANKS, "oversampling": 0.33})
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    torch.multiprocessing.spawn(train, (workspace,), RANKS)
    weights, shares = zip(*(torch.load(workspace / f"{rank}.pt") for rank in range(RANKS)), strict=True)
    assert weights[0] == weights[1]
    assert shares == pytest.approx([0.33, 0.33], abs=0.03)
    folder = workspace / MODEL.with_name(f"{TRAINER}__ranks__2d")
    assert {"plans.json", "checkpoint_final.pth"} <= {file.name for file in folder.rglob("*")}
    assert len(json.loads((folder / "fold_0/validation/summary.json").read_text())["metric_per_case"]) == 3
