import numpy as np
import pytest
from scipy import ndimage
from typer.testing import CliRunner

from lungfeat.api.extract import extract
from lungfeat.api.finetune import finetune
from lungfeat.cli import app
from lungfeat.errors import LungfeatError
from lungfeat.io.masks import read_mask, write_mask
from lungfeat.io.scans import read_scan, write_scan
from lungfeat.io.weights import sha256
from lungfeat.phantom import chest_phantom
from lungfeat.scan import Mask
from lungfeat.segmenter import training
from lungfeat.segmenter.models import load_segmenter
from lungfeat.segmenter.scores import dice
from tests.segmenter.helpers import CPU, SAMPLE, as_lobes, write_manifest


def with_the_chest_wall(mask):
    return Mask(np.where(mask.labels > 0, mask.labels, ndimage.grey_dilation(mask.labels, (1, 3, 3))))


def test_another_convention_is_learnt_and_carries_over_to_a_new_patient(tmp_path):
    manifest = write_manifest(tmp_path, 3, (16, 64, 64), with_the_chest_wall)
    result = finetune(manifest, tmp_path / "tuned.safetensors", epochs=4)
    scan, mask = chest_phantom((16, 64, 64), seed=9)
    before, after = (
        dice(load_segmenter(weights).segment(scan, CPU).mask.labels > 0, with_the_chest_wall(mask).labels > 0)
        for weights in (None, result.weights)
    )
    assert result.improved
    assert 1 - after < (1 - before) / 2
    assert result.scores.groupby("held_out")["case_id"].nunique().to_dict() == {False: 2, True: 1}
    assert result.scores.notna().all(axis=None)
    assert f"{result.dice_after:.3f}" in result.report.read_text()
    assert not list(tmp_path.glob(".*"))


def test_a_worse_model_is_not_the_result(tmp_path, monkeypatch):
    monkeypatch.setattr(training, "_learning_rate", lambda step, schedule: 0.5)
    manifest = write_manifest(tmp_path, 2, change=with_the_chest_wall)
    result = finetune(manifest, tmp_path / "tuned", segmenter=SAMPLE, epochs=1)
    assert result.improved is False
    assert sha256(result.weights) == sha256(SAMPLE)
    assert "did not help" in result.report.read_text()


@pytest.mark.parametrize("start", [str(SAMPLE), "none"])
def test_lobes_are_learnt_from_sides_or_from_nothing(tmp_path, start):
    manifest = write_manifest(tmp_path, 2, change=as_lobes)
    arguments = [
        "finetune",
        str(manifest),
        "-o",
        str(tmp_path / "lobes"),
        "--segmenter",
        start,
        "--epochs",
        "1",
    ]
    assert CliRunner().invoke(app, arguments, catch_exceptions=False).exit_code == 0
    assert load_segmenter(tmp_path / "lobes").scheme == "lobes"
    page = (tmp_path / "lobes.html").read_text()
    assert "right_middle" in page and "That is poor" in page


def test_the_same_call_resumes_after_a_kill(tmp_path, monkeypatch):
    epoch, started = training._train_epoch, []

    def dies_once(module, optimiser, batches, number, device):
        started.append(number)
        if started == [0, 1]:
            raise KeyboardInterrupt
        return epoch(module, optimiser, batches, number, device)

    monkeypatch.setattr(training, "_train_epoch", dies_once)
    manifest = write_manifest(tmp_path, 2, change=with_the_chest_wall)
    with pytest.raises(KeyboardInterrupt):
        finetune(manifest, tmp_path / "tuned", segmenter=SAMPLE, epochs=2)
    assert not (tmp_path / "tuned").exists()
    assert finetune(manifest, tmp_path / "tuned", segmenter=SAMPLE, epochs=2).weights.exists()
    assert started == [0, 1, 1]


def test_a_runs_one_real_correction_is_learnt_and_its_accepted_masks_are_kept(tmp_path, monkeypatch):
    monkeypatch.setenv("LUNGFEAT_CACHE", str(tmp_path / "cache"))
    write_manifest(tmp_path, 4)
    scan, truth = chest_phantom((12, 64, 64))
    scan.hu[truth.labels == 2] = np.random.default_rng(0).normal(
        -100, 10, np.count_nonzero(truth.labels == 2)
    )
    write_scan(tmp_path / "ct0.nii.gz", scan)
    (tmp_path / "scans.csv").write_text("ID,Image\n" + "".join(f"p{n},ct{n}.nii.gz\n" for n in range(4)))
    run = extract(tmp_path / "scans.csv", tmp_path / "run", features="density", jobs=1)
    with pytest.raises(LungfeatError, match="has been edited"):
        finetune(run.path, tmp_path / "tuned")

    other = read_scan(tmp_path / "ct1.nii.gz")
    touched = read_mask(run.mask_file("p1"), other)
    touched.labels[tuple(np.argwhere(touched.labels)[100])] = 0
    write_mask(run.mask_file("p1"), touched, other)
    (run.path / "review.csv").write_text("case_id,decision\np2,accept\n")
    untrained = finetune(run.path, tmp_path / "same")
    assert untrained.outcome == "nothing to learn" and "Nothing was trained" in untrained.report.read_text()

    write_mask(run.mask_file("p0"), truth, scan)
    result = finetune(run.path, tmp_path / "tuned", epochs=3)
    roles = result.scores.groupby("case_id")[["corrected", "held_out"]].first()
    assert roles.corrected.to_dict() == {"p0": True, "p1": False, "p2": False}
    assert roles.held_out.sum() == 1 and not roles.held_out["p0"]
    assert result.outcome == "fitted" and result.dice_before < 0.8 < 0.95 < result.dice_after
    assert sha256(result.weights) != sha256(untrained.weights)


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("manifest.csv", {"output": "mask0.nii.gz"}, "never replaced"),
        ("manifest.csv", {"epochs": 0}, "epochs"),
        ("manifest.csv", {"group": "Subject"}, "Subject"),
        ("ct0.nii.gz", {}, "has no masks"),
        ("visits.csv", {}, "at least two patients"),
        ("subjects.csv", {"group": "subject"}, "at least two patients"),
    ],
)
def test_a_bad_request_changes_nothing(tmp_path, source, options, message):
    header, *rows = write_manifest(tmp_path, 2).read_text().split()
    for name, column in (("visits.csv", "Patient"), ("subjects.csv", "Subject")):
        (tmp_path / name).write_text("\n".join([f"{header},{column}", *(f"{row},7" for row in rows)]))
    before = set(tmp_path.iterdir())
    with pytest.raises(LungfeatError, match=message):
        finetune(tmp_path / source, **options | {"output": tmp_path / options.get("output", "tuned")})
    assert set(tmp_path.iterdir()) == before
