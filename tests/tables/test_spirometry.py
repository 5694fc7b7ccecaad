import pandas as pd
import pytest

from lungfeat import LungfeatError, read_table, spirometry

MAN = {"age": 65, "sex": "M", "height": 170, "FEV1": 2.4516, "FVC": 3.159}


def graded(*rows, **options):
    return spirometry(pd.DataFrame([MAN | row for row in rows or [{}]]), **options)


def test_gli_global_equals_rspiro():
    """The values are those of the R package rspiro, for 85% of predicted."""
    found = graded({}, {"age": 45, "sex": "F", "height": 155, "FEV1": 2.0896, "FVC": 2.5081})
    expected = {"fev1_lln": [2.1241, 1.8393], "fev1_z": [-0.9503, -0.9923], "fev1_pct_pred": [85, 85]}
    expected |= {"fvc_lln": [2.7804, 2.2271], "fvc_z": [-0.9758, -1.0006], "fev1_fvc_lln": [0.6531, 0.7148]}
    for name, values in expected.items():
        assert found[name].tolist() == pytest.approx(values, abs=3e-4), name


@pytest.mark.parametrize(
    ("group", "sex", "age", "height", "limits"),
    [
        ("Caucasian", "M", 62.2, 170, (2.373, 3.101, 0.653)),
        ("African American", "F", 57, 190, (2.286, 2.965, 0.668)),
        ("North-East Asian", "F", 72.6, 90, (0.434, 0.542, 0.714)),
        ("southeast_asian", "F", 72.6, 150, (1.115, 1.407, 0.688)),
        ("other", "M", 57, 150, (1.796, 2.266, 0.7)),
    ],
)
def test_gli_2012_equals_the_initiatives_calculator(group, sex, age, height, limits):
    row = {"sex": sex, "age": age, "height": height, "group": group}
    for ethnicity in ("group", group):
        found = graded(row, ethnicity=ethnicity).loc[0, ["fev1_lln", "fvc_lln", "fev1_fvc_lln"]]
        assert found.tolist() == pytest.approx(limits, abs=1e-3)


def test_grades_at_their_limits():
    volumes = [(2.4, 3), (2.1, 3), (2.31, 3.5), (2.3, 4), (1.44, 3), (0.86, 3), (None, 3)]
    found = graded(*({"FEV1": fev1, "FVC": fvc} for fev1, fvc in volumes))
    assert found["gold_grade"].tolist() == [0, 0, 1, 2, 3, 4, pd.NA]
    assert found["prism"].tolist() == [0, 1, 0, 0, 0, 0, pd.NA]
    assert found["obstruction_lln"].tolist() == [0, 0, 0, 1, 1, 1, pd.NA]


def test_a_table_as_people_save_it(tmp_path, caplog):
    (tmp_path / "in.csv").write_text(
        "ID;Name;Age (years);Gender;Height (m);FEV1 (mL);FEV1 %;FVC (mL)\n"
        "007;A B;65;1;1,70;2451,6;85;3159\n008;C D;99;2;1,60;2000;;3000\n009;E F;60;NA;1,60;2000;;3000\n"
    )
    spirometry(tmp_path / "in.csv", output=tmp_path / "out.csv", male=1)
    found = read_table(tmp_path / "out.csv")
    assert found["ID"].tolist() == ["007", "008", "009"] and "Name" not in found
    assert float(found["fev1_z"].iloc[0]) == graded()["fev1_z"][0] and found["fev1_z"].count() == 1
    assert "outside 3 to 95 years" in caplog.text


@pytest.mark.parametrize(
    ("row", "options", "words"),
    [
        ({"sex": 1}, {}, "which is men's"),
        ({"height": 67}, {}, "no height in cm or m"),
        ({"FEV1": 85}, {}, "no fev1 in L or mL"),
        ({"FEV1": 4}, {}, "above FVC"),
        ({"FVC": "unable"}, {}, "no plain number"),
        ({"post FEV1": 2.5}, {}, "could be any of"),
        ({"race": 3}, {"ethnicity": "race"}, "groups are"),
        ({"GOLD grade": 1}, {}, "already"),
    ],
)
def test_what_is_unclear_is_refused(row, options, words):
    with pytest.raises(LungfeatError, match=words):
        graded(row, **options)
