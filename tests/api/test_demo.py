import importlib

import pytest

import lungfeat


def test_the_demo_runs_the_main_job_and_says_what_it_is(tmp_path, monkeypatch):
    module = importlib.import_module("lungfeat.api.demo")
    monkeypatch.setattr(module, "PATIENTS", 16)
    monkeypatch.setattr(module, "NEW_PATIENTS", 1)
    monkeypatch.setattr(module, "SHAPE", (24, 48, 48))
    done = lungfeat.demo(tmp_path, device="cpu")
    assert [table.shape for table in done.run.blocks().values()] == [(16, 1316), (16, 13_824), (16, 139)]
    assert done.predictions["probability"].between(0, 1).tolist() == [True]
    assert "synthetic" in (tmp_path / "SYNTHETIC.txt").read_text()
    assert "untrained" in (done.model.path / "report.html").read_text(encoding="utf-8")


def test_it_leaves_other_folders_alone(tmp_path):
    (tmp_path / "thesis.docx").touch()
    with pytest.raises(lungfeat.LungfeatError, match="other than a demo"):
        lungfeat.demo(tmp_path)
