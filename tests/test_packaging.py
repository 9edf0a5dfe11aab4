import os
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]


def python(*arguments, **variables):
    environment = {key: value for key, value in os.environ.items() if key != "nnUNet_extTrainer"} | variables
    result = subprocess.run(
        [sys.executable, *map(str, arguments)], env=environment, capture_output=True, text=True
    )
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout.strip()


def test_the_wheel_registers_the_trainers_once_and_after_the_users(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True
    )
    site = tmp_path / "site"
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(site)
    start = f"import os, site; site.addsitedir({str(site)!r}); print(os.environ.get('nnUNet_extTrainer'))"
    lookup = site / "nnunetv2_swinmamba" / "trainer_lookup"
    both = f"mine{os.pathsep}{lookup}"
    for before in ("mine", both):
        assert python("-I", "-S", "-c", start, nnUNet_extTrainer=before) == both
    assert (lookup / "swinmamba_trainers.py").exists()
    weights = "nnunetv2_swinmamba/models/shipped/**/*.safetensors"
    assert len(list(site.glob(weights))) == len(list(ROOT.glob(weights))) >= 4
    (site / "nnunetv2_swinmamba").rename(site / "moved")
    assert python("-I", "-S", "-c", start) == "None"


def test_help_imports_nothing_heavy():
    script = (
        "import sys, nnunetv2_swinmamba.cli; print({'numpy', 'torch', 'PIL', 'pydantic'} & set(sys.modules))"
    )
    assert python("-c", script) == "set()"


def test_evaluation_and_conversion_need_no_torch():
    modules = (
        "nnunetv2_swinmamba.evaluation.report, nnunetv2_swinmamba.evaluation.folds, dataset_conversion.folder"
    )
    assert python("-c", f"import sys, {modules}; print('torch' in sys.modules)") == "False"
