import pytest
import torch

triton = pytest.importorskip("triton", minversion="3.4")
from ahead_of_time import compile_block, tuned_kernels  # noqa: E402

SHARED_BYTES_ON_EVERY_CARD = 48 * 1024
KERNELS = {kernel.base_fn.__name__ for kernel in tuned_kernels()}

pytestmark = pytest.mark.skipif(
    triton.knobs.runtime.interpret, reason="TRITON_INTERPRET turns the compiler off"
)


@pytest.mark.parametrize(
    ("capability", "channels", "autocast"), [(80, 32, torch.float16), (90, 128, torch.bfloat16)], ids=str
)
def test_every_kernel_compiles_without_spills_or_tf32(capability, channels, autocast, tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    compiled = compile_block(capability, channels, 16, autocast, variant="m3")
    assert {resources.kernel for resources in compiled} == KERNELS
    for resources in compiled:
        assert resources.spilled_bytes == 0 and not resources.uses_tf32, resources
        assert resources.shared_bytes <= SHARED_BYTES_ON_EVERY_CARD, resources


def test_sizes_of_one_compile(tmp_path, monkeypatch):
    """The compiler makes a constant of any argument that equals 1, which the interpreter does not."""
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    compiled = compile_block(80, 1, 1, variant="m2", window=1, string_length=129, string_stride=1, states=1)
    assert {resources.kernel for resources in compiled} == KERNELS
