import multiprocessing
import os
import shutil
import subprocess
import sys

import numba
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from parity import (
    assert_parity,
    output_and_gradients,
    random_drift,
    random_weights,
    sequence_case,
    strings_case,
)

from nnunetv2_swinmamba.ops import reference
from nnunetv2_swinmamba.ops.cpu import arithmetic, operators, simd
from nnunetv2_swinmamba.ops.cpu.operators import BACKEND

LAYER = {
    "channels": st.sampled_from([1, 3, 17, 40]),
    "inner": st.sampled_from([1, 7, 16, 33]),
    "states": st.sampled_from([1, 8, 11, 16]),
    "step_bias": st.sampled_from([-6.0, 0.0, 4.0, 30.0]),
    "contiguous": st.booleans(),
    "seed": st.integers(0, 1000),
}


@pytest.fixture
def set_threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


def run(case):
    call, inputs = case
    return output_and_gradients(lambda x: call(BACKEND, x), inputs, "cpu", torch.float32)


@given(
    st.fixed_dictionaries(
        LAYER
        | {
            "grid": st.tuples(st.integers(1, 2), st.integers(1, 2), st.integers(1, 3)),
            "window": st.sampled_from([8, 1, 3, 10]),
            "length": st.sampled_from([9, 3, 5]),
            "stride": st.integers(1, 3),
            "spectral": st.booleans(),
            "drift": st.sampled_from(["free", "saturated", "straight"]),
        }
    )
)
def test_strings_match_the_reference(options):
    assert_parity(strings_case(**options), BACKEND)


@pytest.mark.parametrize("spectral", [False, True])
@pytest.mark.parametrize(("drift", "step_bias"), [("straight", 0), ("free", 8), ("saturated", 100)])
def test_the_papers_strings_match_the_reference(spectral, drift, step_bias):
    case = strings_case(channels=32, inner=32, spectral=spectral, drift=drift, step_bias=step_bias)
    assert_parity(case, BACKEND)


@given(st.fixed_dictionaries(LAYER | {"batch": st.integers(1, 3), "tokens": st.integers(1, 200)}))
def test_sequences_match_the_reference(options):
    assert_parity(sequence_case(**options), BACKEND)


def test_a_long_sequence_with_slow_decay_matches_the_reference():
    assert_parity(sequence_case(batch=1, tokens=4100, step_bias=-3), BACKEND)


@pytest.mark.parametrize("threads", [1, 2, 3, 8])
def test_any_thread_count_is_right_and_repeats_exactly(threads, set_threads):
    case = strings_case(grid=(2, 7, 2), window=2, spectral=True, drift="saturated")
    set_threads(threads)
    first, second = run(case), run(case)
    assert all(torch.equal(first[name], second[name]) for name in first)
    assert_parity(case, BACKEND)


def test_the_reference_does_not_depend_on_its_chunks(monkeypatch):
    def chunked_strings(*arguments):
        return reference.aggregate_strings(*arguments, states_per_chunk=1)

    def chunked_sequence(*arguments):
        monkeypatch.setattr(reference, "TOKENS_PER_SPAN", 7)
        return reference.bidirectional_mamba(*arguments)

    chunked = reference.BACKEND._replace(
        aggregate_strings=chunked_strings, bidirectional_mamba=chunked_sequence
    )
    assert_parity(strings_case(window=2), chunked)
    assert_parity(sequence_case(tokens=30), chunked)


@pytest.mark.parametrize("poison", [torch.nan, torch.inf, -1e30])
def test_wild_positions_stay_inside_the_map(poison, set_threads):
    set_threads(4)
    call, inputs = strings_case()
    inputs["drift"][0, 0, 0, :, 0] = poison
    output = run((call, inputs))["output"].flatten(0, 2)
    assert output[0].isnan().all() == (poison != -1e30)
    assert output[1:].isfinite().all()


@pytest.mark.parametrize("name", ["features", "forward.A", "backward.dt_bias"])
def test_nan_is_passed_on(name):
    call, inputs = strings_case()
    inputs[name].view(-1)[0] = torch.nan
    assert call(BACKEND, inputs).isnan().any()


@pytest.mark.parametrize(
    ("function", "exact", "low", "high"),
    [
        (arithmetic.exp2, torch.exp2, -120, 0),
        (arithmetic.sigmoid, torch.sigmoid, -20, 40),
        (arithmetic.softplus, lambda x: x.exp().log1p(), -20, 40),
    ],
)
def test_approximations_are_accurate(function, exact, low, high):
    @numba.njit
    def apply(array):
        for row in range(len(array)):
            simd.store(array, row, 0, function(simd.load(array, row, 0)))

    x = torch.linspace(low, high, 1000 * simd.LANES).reshape(-1, simd.LANES)
    expected = exact(x.double())
    apply(x.numpy())
    torch.testing.assert_close(x.double(), expected, rtol=2e-6, atol=0)


def test_operators_pass_opcheck():
    weights = [torch.stack([weight, weight]).requires_grad_() for weight in random_weights(3, 5, 4)[1:-1]]
    x, drift = torch.randn(1, 4, 6, 2, 2, 5), random_drift((1, 2, 3), 5, 2, "free")
    arguments = x.requires_grad_(), drift.requires_grad_(), weights, 2, 2, True
    torch.library.opcheck(operators.scan_strings, arguments)
    torch.library.opcheck(
        operators.scan_sequences, (torch.randn(2, 20, 2, 5, requires_grad=True), weights, True)
    )


def test_the_floating_point_mode_is_left_alone():
    def flushes():
        return bool(np.float32(1e-38) / np.float32(100) == 0)

    try:
        for wanted in (False, True):
            torch.set_flush_denormal(wanted)
            before = flushes()
            run(strings_case(window=2)), run(sequence_case(tokens=9))
            assert flushes() == before
    finally:
        torch.set_flush_denormal(False)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_can_use_the_kernels(set_threads):
    set_threads(2)
    weights = [torch.stack([weight, weight]) for weight in random_weights(3, 16, 4)[1:-1]]
    x = torch.randn(1, 20, 2, 16)
    expected = operators.scan_sequences(x, weights, False)[0]
    child = multiprocessing.get_context("fork").Process(
        target=lambda: sys.exit(not torch.equal(operators.scan_sequences(x, weights, False)[0], expected)),
        daemon=True,
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0
    assert torch.equal(operators.scan_sequences(x, weights, False)[0], expected)


def test_kernels_compile_without_any_cache_folder():
    namespace = {}
    exec("def fill(array): array[0] = 7", namespace)  # Numba finds no cache folder for code without a file
    array = np.zeros(1)
    simd.kernel(namespace["fill"])(array)
    assert array[0] == 7


def test_a_new_process_needs_neither_compilation_nor_nnunet():
    run(strings_case(grid=(1, 2, 2), inner=16))
    script = """
import sys, torch
sys.modules["nnunetv2"] = None
from nnunetv2_swinmamba import SWinMambaUNet
from nnunetv2_swinmamba.ops.cpu import kernels
SWinMambaUNet(1, 2)(torch.zeros(1, 1, 64, 64)).sum().backward()
for kernel in (kernels.scan_strings, kernels.scan_strings_backward):
    assert kernel.stats.cache_hits and not kernel.stats.cache_misses
"""
    subprocess.run(
        [sys.executable, "-c", script], check=True, env=os.environ | {"SWINMAMBA_BACKEND": "numba"}
    )


def test_an_edit_to_a_file_that_a_kernel_calls_is_not_hidden_by_the_cache(tmp_path):
    shutil.copy(simd.__file__, tmp_path)
    (tmp_path / "entry.py").write_text(
        "import called, simd\n@simd.kernel\ndef answer(): return called.value()\nprint(answer())"
    )
    for value in ("1", "22"):
        (tmp_path / "called.py").write_text(f"import simd\n@simd.inlined\ndef value(): return {value}")
        assert (
            subprocess.check_output([sys.executable, "-c", "import entry"], cwd=tmp_path, text=True).strip()
            == value
        )
