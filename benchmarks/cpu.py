"""CPU time, memory and size of SWinMamba beside stock nnU-Net's network: python benchmarks/cpu.py

Run it on an idle machine. Candidates take turns, so that drift in the machine's speed hits all alike.
"""

import argparse
import os
import resource
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import torch
import torch.nn.functional as F
from mambapy.mamba import MambaBlock, MambaConfig
from networks import stock_network
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from nnunetv2_swinmamba import SWinMambaUNet
from nnunetv2_swinmamba.models.settings import Settings
from nnunetv2_swinmamba.network.mamba import MambaParameters
from nnunetv2_swinmamba.ops.cpu.operators import BACKEND

CROP, TENFOLD = (256, 256), (640, 1024)
STOCK, DEFAULT, REFERENCE = "stock nnU-Net", "SWinMamba", "SWinMamba, reference back end"
NETWORKS: dict[str, Callable[[], nn.Module]] = {
    STOCK: stock_network,
    DEFAULT: partial(SWinMambaUNet, 1, 2, **Settings().network_arguments()),
    "`_Paper`'s network": partial(SWinMambaUNet, 1, 2),
    "M1": partial(SWinMambaUNet, 1, 2, "m1"),
    "Baseline": partial(SWinMambaUNet, 1, 2, "baseline"),
    REFERENCE: partial(SWinMambaUNet, 1, 2, **Settings().network_arguments()),
}


class Candidate:
    def __init__(self, name: str, size: tuple[int, int] = CROP) -> None:
        torch.manual_seed(0)
        self.backend = "reference" if name == REFERENCE else "numba"
        self.network = NETWORKS[name]()
        # The cheapest optimiser there is, so that the stock network's many weights count least against it.
        self.optimizer = torch.optim.SGD(self.network.parameters(), 1e-3, fused=True)
        self.images, self.labels = torch.randn(1, 1, *size), torch.randint(2, (1, *size))

    def step(self) -> None:
        os.environ["SWINMAMBA_BACKEND"] = self.backend
        self.optimizer.zero_grad()
        F.cross_entropy(self.network(self.images), self.labels).backward()
        self.optimizer.step()

    @torch.no_grad()
    def forward(self) -> None:
        os.environ["SWINMAMBA_BACKEND"] = self.backend
        self.network(self.images)


def median_seconds(tasks: dict[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    seconds: dict[str, list[float]] = {name: [] for name in tasks}
    for round_number in range(rounds + 1):
        for name, task in tasks.items():
            if name == REFERENCE and round_number != 1:  # slow, and it has nothing to warm up
                continue
            start = time.perf_counter()
            task()
            if round_number:
                seconds[name].append(time.perf_counter() - start)
    return {name: statistics.median(values) for name, values in seconds.items()}


def _train_and_report_peak(name: str, size: tuple[int, int]) -> float:
    candidate = Candidate(name, size)
    for _ in range(1 if name == REFERENCE else 5):
        candidate.step()
    return peak_gigabytes()


def peak_gigabytes() -> float:
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e9
    # Linux carries ru_maxrss over from the parent process.
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e9


def peak_while_training(name: str, size: tuple[int, int] = CROP) -> float:
    with ProcessPoolExecutor(1, get_context("spawn")) as fresh_process:
        return fresh_process.submit(_train_and_report_peak, name, size).result()


def _token_operations(weights: list[torch.Size], scanned: int, kept: int) -> int:
    """Convolution, projections, and three products per state update. Kept tokens also need C and D."""
    (_, inner, taps), _, _, (_, _, rank), _, (_, _, states), _ = weights
    return inner * (scanned * (taps + 2 * rank + 4 * states + 1) + kept * (2 * states + 1))


def _string_flops(
    x: torch.Size, drift: torch.Size, weights: list, window: int, *_: object, **__: object
) -> int:
    kept = 2 * drift[:4].numel() * window**2
    scanned, (parts, inner) = kept * (drift[4] // 2 + 1), x[-2:]
    sampling = scanned * inner * (parts + (parts - 1) * 2 * window)
    return 2 * (_token_operations(weights, scanned, kept) + sampling)


def _sequence_flops(x: torch.Size, weights: list, *_: object, **__: object) -> int:
    return 2 * _token_operations(weights, x[:3].numel(), x[:3].numel())


def multiply_accumulates(candidate: Candidate) -> float:
    kernels = {
        torch.ops.swinmamba.cpu_scan_strings: _string_flops,
        torch.ops.swinmamba.cpu_scan_sequences: _sequence_flops,
    }
    with FlopCounterMode(display=False, custom_mapping=kernels) as counter:
        candidate.forward()
    return counter.get_total_flops() / 2


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*cells: str) -> None:
    print()
    print_row(*cells)
    print_row(*["---"] * len(cells))


def compare_networks(names: list[str], rounds: int) -> None:
    candidates = {name: Candidate(name) for name in names}
    steps = median_seconds({name: each.step for name, each in candidates.items()}, rounds)
    forwards = median_seconds({name: each.forward for name, each in candidates.items()}, rounds)
    print_header("1×1×256×256", "step", "forward", "peak memory", "parameters", "multiply-accumulates")
    for name, candidate in candidates.items():
        print_row(
            name,
            *(f"{times[name]:.3f} s ({times[name] / times[STOCK]:.2f}×)" for times in (steps, forwards)),
            f"{peak_while_training(name):.2f} GB",
            f"{sum(p.numel() for p in candidate.network.parameters()) / 1e6:.2f} M",
            "" if name == REFERENCE else f"{multiply_accumulates(candidate) / 1e9:.2f} G",
        )


def compare_sizes() -> None:
    candidates = {str(size): Candidate(DEFAULT, size) for size in (CROP, TENFOLD)}
    steps = median_seconds({name: each.step for name, each in candidates.items()}, 3)
    forwards = median_seconds({name: each.forward for name, each in candidates.items()}, 3)
    print_header("SWinMamba", "step", "forward", "peak memory")
    for size in (CROP, TENFOLD):
        times = (f"{seconds[str(size)]:.2f} s" for seconds in (steps, forwards))
        print_row(f"{size[0]}×{size[1]}", *times, f"{peak_while_training(DEFAULT, size):.2f} GB")


def compare_layers(sequences: int, length: int, channels: int) -> None:
    """Both directions with every output kept: the one job that the two libraries can both do."""
    ours = [MambaParameters(channels, channels, 8) for _ in range(2)]
    theirs = [MambaBlock(MambaConfig(channels, n_layers=1, d_state=8, expand_factor=1)) for _ in ours]
    for source, target in zip(ours, theirs, strict=True):
        target.load_state_dict(source.state_dict())
    tokens = torch.randn(sequences, length, channels, requires_grad=True)
    layers: dict[str, Callable[[], Tensor]] = {
        "ours": lambda: BACKEND.bidirectional_mamba(tokens, *(mamba.weights() for mamba in ours)),
        "mambapy": lambda: theirs[0](tokens) + theirs[1](tokens.flip(1)).flip(1),
    }
    with torch.no_grad():
        torch.testing.assert_close(layers["ours"](), layers["mambapy"]())
    seconds = median_seconds(
        {name: lambda f=layer: f().sum().backward() for name, layer in layers.items()}, 2
    )
    speedup = seconds["mambapy"] / seconds["ours"]
    print_row(
        f"{sequences}×{length}×{channels}", *(f"{s:.3f} s" for s in seconds.values()), f"{speedup:.0f}×"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--quick", action="store_true", help="only SWinMamba against the stock network")
    arguments = parser.parse_args()
    vectors = torch.backends.cpu.get_cpu_capability()
    print(f"torch {torch.__version__}, {torch.get_num_threads()} threads, {vectors}")
    compare_networks([STOCK, DEFAULT] if arguments.quick else list(NETWORKS), arguments.rounds)
    if not arguments.quick:
        compare_sizes()
        print_header("sequences × tokens × channels, forward and backward", "ours", "mambapy", "speed-up")
        for shape in ((512, 320, 32), (128, 320, 64), (32, 320, 128), (1, 16384, 32)):
            compare_layers(*shape)


if __name__ == "__main__":
    main()
