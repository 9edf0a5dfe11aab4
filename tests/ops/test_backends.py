"""Which back end a device gets. Stand-ins take the GPU back ends' places, and are checked on the CPU."""

import logging
import sys

import pytest
import torch
from mamba_oracle import module_with

from nnunetv2_swinmamba import SWinMambaUNet
from nnunetv2_swinmamba.errors import BackendError
from nnunetv2_swinmamba.inference.devices import choose_device
from nnunetv2_swinmamba.ops import backends, reference, self_check
from nnunetv2_swinmamba.ops.backends import backend_for

CPU, CUDA = torch.device("cpu"), torch.device("cuda:0")


def wrong_drift_gradient(features, strings, *arguments):
    drift = 0.5 * strings.drift + 0.5 * strings.drift.detach()
    return reference.aggregate_strings(features, strings._replace(drift=drift), *arguments)


def not_finite(*arguments):
    return reference.aggregate_strings(*arguments) * torch.nan


def does_not_compile(*arguments):
    raise RuntimeError("no kernel image")


@pytest.fixture(autouse=True)
def fresh_choice(monkeypatch):
    monkeypatch.delenv("SWINMAMBA_BACKEND", raising=False)
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    monkeypatch.setattr(backends, "_chosen", {})
    caches = backends._choose, backends.check_backend
    for cache in caches:
        cache.cache_clear()
    yield
    for cache in caches:
        cache.cache_clear()


@pytest.fixture
def install(monkeypatch):
    """install(name, how): `how` is the op to provide, an error to raise at import, or None for absence."""
    largest_error = self_check.largest_error
    monkeypatch.setattr(self_check, "largest_error", lambda backend, device: largest_error(backend, CPU))

    def install(name, how):
        def provide(attribute):
            if attribute != "BACKEND":
                raise AttributeError(attribute)
            if isinstance(how, Exception):
                raise how
            return reference.BACKEND._replace(name=name, aggregate_strings=how)

        source = backends._SOURCES[name]._replace(package="torch" if how else "no_such_package")
        module = f"nnunetv2_swinmamba.ops.{source.module}"
        monkeypatch.setitem(backends._SOURCES, name, source)
        monkeypatch.setitem(sys.modules, module, module_with(module, __getattr__=provide))

    return install


@pytest.mark.parametrize(
    ("mamba_ssm", "triton", "chosen", "warnings"),
    [
        (reference.aggregate_strings, reference.aggregate_strings, "mamba-ssm", []),
        (None, reference.aggregate_strings, "triton", []),
        (OSError("undefined symbol"), reference.aggregate_strings, "triton", ["undefined symbol"]),
        (
            wrong_drift_gradient,
            reference.aggregate_strings,
            "triton",
            ["differs from the reference by 5.0e-01"],
        ),
        (does_not_compile, not_finite, "reference", ["no kernel image", "by nan", "slow reference"]),
        (None, None, "reference", ["slow reference"]),
    ],
)
def test_cuda_gets_the_first_that_works(install, caplog, mamba_ssm, triton, chosen, warnings):
    install("mamba-ssm", mamba_ssm)
    install("triton", triton)
    with caplog.at_level(logging.INFO):
        assert backend_for(CUDA).name == backend_for(CUDA).name == chosen
    assert f"with the {chosen} back end" in caplog.messages[-1]
    logged = [record.message for record in caplog.records if record.levelno == logging.WARNING]
    assert all(words in message for words, message in zip(warnings, logged, strict=True))


@pytest.mark.parametrize(("device", "chosen"), [("cpu", "numba"), ("mps", "reference"), ("xpu", "reference")])
def test_other_devices(device, chosen):
    assert backend_for(torch.device(device)).name == chosen


def test_the_variable_overrides_the_choice_whenever_it_changes(monkeypatch):
    for value, chosen in [("reference", "reference"), ("", "numba")]:
        monkeypatch.setenv("SWINMAMBA_BACKEND", value)
        assert backend_for(CPU).name == chosen


@pytest.mark.parametrize(
    ("forced", "device", "message"),
    [
        ("cuda", CPU, "Choose from mamba-ssm, triton, numba, reference"),
        ("triton", CPU, "runs on cuda devices, not on cpu"),
        ("numba", CUDA, "runs on cpu devices, not on cuda:0"),
        ("mamba-ssm", CUDA, "not installed.*MAMBA_KEEP_CUDA_BUILD=TRUE pip install --no-build-isolation"),
        ("triton", CUDA, "no kernel image.*C compiler"),
    ],
)
def test_forcing_one_that_cannot_run_is_an_error(install, monkeypatch, forced, device, message):
    install("mamba-ssm", None)
    install("triton", does_not_compile)
    monkeypatch.setenv("SWINMAMBA_BACKEND", forced)
    with pytest.raises(BackendError, match=f"{message}.*unset SWINMAMBA_BACKEND"):
        backend_for(device)


@pytest.mark.parametrize(("triton", "chosen"), [(None, "cpu"), (reference.aggregate_strings, "cuda")])
def test_a_gpu_is_chosen_only_if_it_has_fast_kernels(install, monkeypatch, triton, chosen):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    install("mamba-ssm", None)
    install("triton", triton)
    assert choose_device().type == chosen
    assert choose_device(has_blocks=False).type == "cuda"


def test_compiling_leaves_the_references_loops_alone(monkeypatch):
    monkeypatch.setenv("SWINMAMBA_BACKEND", "reference")
    torch.compiler.reset()
    network = SWinMambaUNet(1, 2, "m2", widths=(2, 4), block_stages=(1,), window=2).eval()
    images, traced = torch.randn(1, 1, 4, 4), []

    def record(graph, _):
        traced.extend(str(node.target) for node in graph.graph.nodes)
        return graph

    with torch.no_grad():
        torch.testing.assert_close(torch.compile(network, backend=record)(images), network(images))
    assert any("tanh" in name for name in traced)  # the tokenizer
    assert not any("softplus" in name for name in traced)
