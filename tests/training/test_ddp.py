import copy
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from datetime import timedelta
from typing import get_args

import pytest
import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel
from torch.nn.utils import parameters_to_vector

from nnunetv2_swinmamba import SWinMambaUNet
from nnunetv2_swinmamba.network.architecture import Variant

RANKS = 2


def change_in_two_steps(network, images):
    before = parameters_to_vector(network.parameters())
    optimiser = torch.optim.SGD(network.parameters(), lr=0.1)
    for batch in images:  # a parameter that got no gradient stops DDP in the second step
        optimiser.zero_grad()
        network(batch).square().mean().backward()
        optimiser.step()
    return (parameters_to_vector(network.parameters()) - before).detach().cpu().numpy()


def train_every_variant(rank, store):
    """By variant: the weights' change under DDP, and in one process that sees both ranks' images."""
    device = f"cuda:{rank % torch.cuda.device_count()}" if torch.cuda.is_available() else "cpu"
    torch.backends.cudnn.allow_tf32 = False
    dist.init_process_group("gloo", store, timedelta(minutes=5), world_size=RANKS, rank=rank)
    changes = {}
    for variant in get_args(Variant):
        torch.manual_seed(0)
        options = {"widths": (4, 8), "block_stages": (1,), "window": 2, "string_length": 3}
        network = SWinMambaUNet(1, 2, variant, **options).to(device)
        images = torch.randn(2, RANKS, 1, 8, 8).to(device)
        alone = change_in_two_steps(copy.deepcopy(network), images)
        changes[variant] = change_in_two_steps(DistributedDataParallel(network), images[:, [rank]]), alone
    dist.destroy_process_group()
    return changes


@pytest.fixture(scope="module")
def changes_by_rank(tmp_path_factory):
    store = (tmp_path_factory.mktemp("ddp") / "store").as_uri()
    with (
        pytest.MonkeyPatch.context() as environment,
        ProcessPoolExecutor(RANKS, multiprocessing.get_context("spawn")) as ranks,
    ):
        environment.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
        environment.setenv("OMP_NUM_THREADS", "1")
        return list(ranks.map(train_every_variant, range(RANKS), [store] * RANKS))


@pytest.mark.parametrize("variant", get_args(Variant))
def test_two_ranks_train_as_one_process_does(changes_by_rank, variant):
    (first, alone), (second, _) = (changes[variant] for changes in changes_by_rank)
    assert (first == second).all()
    assert abs(first - alone).max() < 1e-4 * abs(alone).max()
