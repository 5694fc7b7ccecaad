import functools
import html
import re
from types import SimpleNamespace

import pandas as pd
import pytest

import lungfeat
from lungfeat.features.radiomics.settings import RadiomicsSettings
from lungfeat.report.model.extraction import extraction_methods, settings_table
from tests.browser import cut_off
from tests.clinic import KINDS, clinic


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    @functools.cache
    def train(kind, **options):
        table = clinic(kind)
        options = KINDS[kind] | {"site": "hospital", "cv": 2, "repeats": 1, "jobs": 1} | options
        return lungfeat.train(table=table, output=tmp_path_factory.mktemp(kind), **options)

    return train


def section(result, title):
    page = (result.path / "report.html").read_text(encoding="utf-8")
    return html.unescape(re.search(rf">{title}</h2>(.*?)(<h2|</main>)", page, re.DOTALL)[1])


@pytest.mark.parametrize(
    ("kind", "score", "figure", "direction"),
    [
        ("classes", "auc", "roc_pr", "raises"),
        ("ordinal", "kappa", "calibration_decision", "raises"),
        ("continuous", "r2", "bland_altman", "lowers"),
        ("survival", "c_index", "kaplan_meier", "raises"),
    ],
)
def test_each_kind_of_outcome_has_its_scores_figures_and_directions(trained, kind, score, figure, direction):
    result = trained(kind)
    low, high = result.metrics["intervals"][score]
    assert 0.15 < low < result.metrics[score] < high
    assert (result.path / "figures" / f"{figure}.png").exists()
    pushes = pd.read_csv(result.path / "tables/selection.csv").set_index("Feature")["A higher value"]
    assert (
        pushes["age"] == direction and pushes["fev1"] == {"raises": "lowers", "lowers": "raises"}[direction]
    )
    assert list(pd.read_csv(result.path / "tables/out_of_fold.csv"))[:4] == ["id", "repeat", "fold", "label"]
    subgroups = pd.read_csv(result.path / "tables/subgroups.csv")
    assert subgroups.groupby(subgroups["Subgroup"].str[:3])["Rows"].sum().to_dict() == {
        "age": 240,
        "sex": 240,
    }
    assert "P0-" not in (result.path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("kind", KINDS)
def test_nothing_is_cut_off_and_figures_are_described(trained, page, kind):
    page.goto((trained(kind).path / "report.html").as_uri())
    assert cut_off(page) == {}
    assert min(len(image.get_attribute("alt").split()) for image in page.locator("img").all()) > 5


def test_the_checklist_points_only_to_sections_that_exist(trained):
    for result in (trained("classes"), trained("classes", cv=0)):
        page = html.unescape((result.path / "report.html").read_text(encoding="utf-8"))
        places = pd.read_csv(result.path / "tables/checklist.csv")["Where"].str.split("; ").explode()
        assert set(places) <= {*re.findall(r">([^<>]+)</h2>", page), "Not in this report", "Yours to write"}
        assert "External test" not in set(places)


@pytest.mark.parametrize(
    ("option", "words"),
    [
        ({"combat": True}, "across 3 sites with ComBat"),
        ({"threshold": 0.3}, "probability of 0.3 (set in advance)"),
        ({"sensitivity": 0.9}, "a sensitivity of 90%"),
        ({"preset": "paper"}, "256, 128, 64 tanh units"),
        ({"drop": "sex"}, "The 2 candidate predictors"),
        ({"seed": 1}, None),
        ({"split_twins": True}, None),
        ({"keep": "age"}, None),
    ],
)
def test_the_methods_mention_an_option_only_if_it_changes_the_predictions(trained, option, words):
    plain, changed = trained("classes", cv=0), trained("classes", cv=0, **option)
    rows = clinic("classes", seed=1)
    is_same_model = lungfeat.predict(plain.path, table=rows).equals(
        lungfeat.predict(changed.path, table=rows)
    )
    assert is_same_model == (section(plain, "Methods") == section(changed, "Methods"))
    if words:
        assert words in section(changed, "Methods") and words not in section(plain, "Methods")


def test_the_methods_of_ct_features_name_what_the_model_used():
    def described(params=None):
        radiomics = vars(RadiomicsSettings.load(params))
        blocks = {"radiomics": radiomics, "cnn": {"name": "med3d", "sha256": "0" * 64, "box": [8, 8, 8]}}
        settings = {"segmenter": {"name": "R231", "sha256": "f" * 64}, "roi": [], "blocks": blocks}
        cases = pd.DataFrame({"mask_source": ["network", "network", "edited"]})
        dataset = SimpleNamespace(cases=cases, schema=SimpleNamespace(run_columns={"radiomics": range(1316)}))
        return extraction_methods(settings, dataset), settings_table(settings, dataset).frame

    text, table = described()
    for words in (
        "2 masks were made by lungmask's U-Net R231",
        "corrected by hand",
        "original image",
        "coif1",
    ):
        assert words in text
    assert "sigma 1, 2, 3, 4, 5 mm" in text and "bin width of 25" in text and "not resampled" in text
    assert "Med3D" not in text and "[]" not in set(table["Value"])
    assert table.set_index("Setting")["Value"]["radiomics.params.featureClass.glcm"] == "all"
    text, _ = described({"setting": {"binCount": 32, "resampledPixelSpacing": [1, 1, 2]}})
    assert "into 32 bins" in text and "1 × 1 × 2 mm (BSpline" in text and "wavelet" not in text
