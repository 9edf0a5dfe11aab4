"""Check every back end on a GPU, then time a training step beside stock nnU-Net's network.

    python benchmarks/gpu.py

Runs from a checkout with only torch and einops; the stock network also needs dynamic-network-architectures.
Exits with 1 if a back end is broken or differs from the reference.
"""

import argparse
import os
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import nn

CHECKOUT = Path(__file__).resolve().parents[1]
sys.path[:0] = [str(CHECKOUT / folder) for folder in ("", "tests/helpers")]

from gpu_cases import LARGE_CASES, SMALL_CASES, TOLERANCES  # noqa: E402
from parity import relative_errors  # noqa: E402

from nnunetv2_swinmamba import SWinMambaUNet  # noqa: E402
from nnunetv2_swinmamba.errors import BackendError  # noqa: E402
from nnunetv2_swinmamba.ops.backends import BACKEND_NAMES, BackendAbsent, load_backend  # noqa: E402
from nnunetv2_swinmamba.ops.interface import Backend  # noqa: E402

WARM_UP_STEPS, FEWEST_STEPS = 2, 3
STOCK = "stock U-Net"
COMPILABLE = ("triton", STOCK)


def passes_parity(backend: Backend, device: torch.device) -> bool:
    cases = SMALL_CASES | (LARGE_CASES if device.type == "cuda" else {})
    passed = True
    for precision, tolerance in TOLERANCES.items():
        # By default cuDNN may round the reference's convolution to TF32.
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            errors = {
                f"{case}: {tensor}": error
                for case, build in cases.items()
                for tensor, error in relative_errors(*build(), backend, device, precision).items()
            }
        wrong = {where: error for where, error in errors.items() if not error <= tolerance}
        summary = f"largest error {max(errors.values()):.1e} of {tolerance:.1e} allowed"
        print(f"{backend.name:10}{precision or torch.float32!s:16}{f'FAIL {wrong}' if wrong else summary}")
        passed &= not wrong
    return passed


def measure_step(
    network: nn.Module, images: torch.Tensor, compiled: bool, seconds: float
) -> tuple[float, str]:
    """The median step in milliseconds, and the peak memory. Like nnU-Net, it uses float16 only on CUDA."""
    device, on_gpu = images.device, images.is_cuda
    labels = (images[:, 0] > 1).long()
    optimiser = torch.optim.AdamW(network.to(device).parameters())
    scaler = torch.amp.GradScaler(device.type, init_scale=1024, enabled=on_gpu)
    torch.compiler.reset()
    forward = torch.compile(network, fullgraph=True) if compiled else network

    def timed_step() -> float:
        start = time.perf_counter()
        optimiser.zero_grad()
        with torch.autocast(device.type, enabled=on_gpu):
            loss = F.cross_entropy(forward(images), labels)
        scaler.scale(loss).backward()
        scaler.step(optimiser)
        scaler.update()
        if not loss.isfinite():  # reading the loss also waits for the GPU
            raise FloatingPointError("the loss is not finite")
        return time.perf_counter() - start

    for _ in range(WARM_UP_STEPS):
        timed_step()
    if on_gpu:
        torch.cuda.reset_peak_memory_stats(device)
    times: list[float] = []
    while len(times) < FEWEST_STEPS or sum(times) < seconds:
        times.append(timed_step())
    memory = f"{torch.cuda.max_memory_allocated(device) / 2**30:.2f}" if on_gpu else "-"
    return 1000 * statistics.median(times), memory


def print_timings(names: list[str], device: torch.device, options: argparse.Namespace) -> None:
    builders: dict[str, Callable[[], nn.Module]] = {}
    try:
        from networks import stock_network

        builders[STOCK] = stock_network
    except ImportError as error:
        print(f"No {STOCK}: {error}. pip install dynamic-network-architectures")
    builders |= dict.fromkeys(names, partial(SWinMambaUNet, 1, 2, options.variant))
    torch.backends.cudnn.benchmark = True  # as nnUNetv2_train sets it
    print(f"\n| {options.size}² step | mode | batch | ms | GiB |\n| --- | --- | --- | --- | --- |")
    for batch in options.batches:
        images = torch.randn(batch, 1, options.size, options.size, device=device)
        for name, build in builders.items():
            if name != STOCK:
                os.environ["SWINMAMBA_BACKEND"] = name
            for compiled in (False, True) if options.compile and name in COMPILABLE else (False,):
                row = f"| {name} | {'compiled' if compiled else 'eager'} | {batch} |"
                try:
                    milliseconds, memory = measure_step(build(), images, compiled, options.seconds)
                    print(f"{row} {milliseconds:.1f} | {memory} |", flush=True)
                except torch.OutOfMemoryError:
                    print(f"{row} - | out of memory |", flush=True)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda", help="cpu only tries the script")
    parser.add_argument("--backends", nargs="+", choices=BACKEND_NAMES, help="default: all that are present")
    parser.add_argument("--variant", choices=["full", "m1", "m2", "m3"], default="full")
    parser.add_argument("--size", type=int, default=256, help="the images' side; default: 256")
    parser.add_argument("--batches", type=int, nargs="*", default=[1, 8], help="default: 1 8")
    parser.add_argument("--seconds", type=float, default=2, help="how long to time each row; default: 2")
    parser.add_argument("--parity", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--compile", action=argparse.BooleanOptionalAction, default=True)
    options = parser.parse_args()
    if options.device == "cuda" and not torch.cuda.is_available():
        parser.error("torch finds no GPU. To try the script without one: --device cpu --no-compile")
    return options


def main() -> int:
    options = parse_options()
    device = torch.device("cuda:0" if options.device == "cuda" else "cpu")
    print(
        torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU", "- torch", torch.__version__
    )
    working, failed = [], False
    for name in options.backends or BACKEND_NAMES:
        try:
            backend = load_backend(name, device)
        except BackendError as error:
            print(error)
            failed |= bool(options.backends) or not isinstance(error, BackendAbsent)
            continue
        if not options.parity or passes_parity(backend, device):
            working.append(name)
        else:
            failed = True
    print_timings(working, device, options)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
