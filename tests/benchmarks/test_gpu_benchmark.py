import re
import subprocess
import sys
from pathlib import Path

SCRIPT = Path(__file__).parents[2] / "benchmarks" / "gpu.py"
WITH_ONLY_TORCH = f"""
import runpy, sys
sys.modules.update(dict.fromkeys(["nnunetv2", "dynamic_network_architectures", "numba", "click", "pydantic"]))
sys.path.insert(0, {str(SCRIPT.parent)!r})
runpy.run_path({str(SCRIPT)!r}, run_name="__main__")
"""


def test_it_checks_and_times_with_only_torch_installed(tmp_path, monkeypatch):
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    options = "--device cpu --variant m1 --size 16 --batches 1 --seconds 0"
    command = [sys.executable, "-c", WITH_ONLY_TORCH, *options.split()]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert re.findall(r"reference +torch.(\w+) +largest error", result.stdout) == [
        "float32",
        "float16",
        "bfloat16",
    ]
    assert re.search(r"\| reference \| eager \| 1 \| \d", result.stdout)
    assert "The numba back end is not installed" in result.stdout
