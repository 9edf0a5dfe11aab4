"""The Triton kernels: on the GPU if there is one, and otherwise in Triton's interpreter."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from typing import get_args

import pytest
import torch
from gpu_cases import LARGE_CASES, SMALL_CASES

from nnunetv2_swinmamba.network.architecture import Variant

pytest.importorskip("triton")
import triton_checks as checks


@pytest.fixture(scope="module")
def run():
    # Triton reads TRITON_INTERPRET when it is imported, which has long happened in this process.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as worker:
        with pytest.MonkeyPatch.context() as environment:
            environment.setenv("SWINMAMBA_BACKEND", "triton")
            environment.setenv("TRITON_INTERPRET", "0" if torch.cuda.is_available() else "1")
            worker.submit(checks.fill_new_memory_with_nan).result()
        yield lambda check, *arguments: worker.submit(check, *arguments).result()


def test_first_use_may_be_inside_compile_autocast_and_inference_mode(run):
    run(checks.first_use_while_tracing_a_prediction)


@pytest.mark.parametrize("case", [*SMALL_CASES, *(LARGE_CASES if torch.cuda.is_available() else ())])
def test_output_and_gradients_match_the_reference(run, case):
    run(checks.parity, case)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_autocast_matches_the_reference(run, dtype):
    run(checks.parity_under_autocast, dtype)


def test_the_scan_stays_float32_under_autocast(run):
    run(checks.outputs_beyond_float16_stay_finite)


def test_huge_drift_reads_zeros_and_nan_drift_spoils_only_its_patch(run):
    run(checks.wild_drift)


def test_operators_pass_opcheck(run):
    run(checks.operators_are_registered_correctly)


@pytest.mark.parametrize("variant", get_args(Variant))
def test_compile_traces_the_whole_network(run, variant):
    run(checks.training_traces_as_one_graph, variant)


def test_trying_tile_sizes_leaves_no_trace_in_the_results(run):
    run(checks.parity_while_tuning)
