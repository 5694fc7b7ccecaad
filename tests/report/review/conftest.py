import shutil

import pytest

import lungfeat
from tests.report.review.runs import FOLDER, MARKUP, write_cases


@pytest.fixture(scope="session")
def extracted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cohort")
    manifest = write_cases(folder, ["p10", "p9", MARKUP, "torn"], damaged=["torn"])
    manifest.write_text(manifest.read_text() + f"gone,{FOLDER}/nothing.nii.gz,\n")
    run = lungfeat.extract(manifest, folder / "run", features="density", jobs=1)
    shutil.copyfile(run.path / "report.html", folder / "report.html")
    return run


@pytest.fixture
def run(extracted):
    """Three sound cases, a damaged mask and a failure, without the decisions of other tests."""
    (extracted.path / "review.csv").unlink(missing_ok=True)
    shutil.copyfile(extracted.path.parent / "report.html", extracted.path / "report.html")
    return extracted


@pytest.fixture
def viewer(run):
    with lungfeat.review(run.path, wait=False, no_browser=True) as started:
        yield started
