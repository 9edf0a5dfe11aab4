import json

from commands import swinmamba


def test_the_demo_segments_unseen_images(tmp_path, monkeypatch, quick_planning):
    for variable in ("nnUNet_raw", "nnUNet_preprocessed", "nnUNet_results"):
        monkeypatch.delenv(variable, raising=False)
    assert "Mean of 6 images" in swinmamba("demo", tmp_path)
    assert json.loads((tmp_path / "report" / "scores.json").read_text())["mean"]["dice"] >= 0.80
    assert (tmp_path / "demo.png").exists()


def test_the_demo_leaves_a_folder_of_the_users_alone(tmp_path):
    (tmp_path / "training").mkdir()
    assert "not empty" in swinmamba("demo", tmp_path, fails=True)
    assert [path.name for path in tmp_path.iterdir()] == ["training"]
