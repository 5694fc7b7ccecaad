import numpy as np
import pandas as pd
import pytest

import lungfeat
from lungfeat.api.train import fusion_entry
from lungfeat.api.training import start_job
from lungfeat.errors import LungfeatError
from lungfeat.learn.lasso import LassoSelector
from lungfeat.options.studies import CLASSIFIERS
from lungfeat.options.training import TrainOptions
from lungfeat.studies.fusion import block_sets, run_grid
from tests.learn.cohorts import as_table, fusion_cohort

QUICK = {"label": "outcome", "cv": 2, "repeats": 1, "jobs": 1}


def job_for(table, output, **options):
    return start_job(None, table, output, TrainOptions.from_arguments(QUICK | options))


def fusion_study(table, output, **options):
    return lungfeat.study("fusion", table=table, output=output, **QUICK | options)


def test_the_papers_grid_for_three_blocks(tmp_path, monkeypatch):
    table = as_table(*fusion_cohort(200, {"pft": 3, "rad": 6, "cnn": 8}, signal=2))
    blocks = ["rad=rad_*", "cnn=cnn_*"]
    job, result = (
        job_for(table, tmp_path, block=blocks),
        fusion_study(table, tmp_path, block=blocks, classifier=["lr", "LDA"]),
    )
    cells = pd.DataFrame(result.metrics["experiments"])
    assert len(cells) == 4 * 7 * 2 and len(pd.read_csv(tmp_path / "tables" / "experiment_4.csv")) == 14
    best = cells.loc[cells.groupby("Experiment")["AUC"].idxmax()]
    assert (best["Blocks"].str.count(r"\+") == 2).all()
    assert (tmp_path / "figures" / "experiment_1_roc.png").exists()

    experiment, fits, fit = job.experiment(fusion_entry(job)), [], LassoSelector.fit
    monkeypatch.setattr(
        LassoSelector, "fit", lambda self, X, y, groups: fits.append(X) or fit(self, X, y, groups)
    )
    run_grid(experiment, list(job.dataset.blocks), ["LDA"], audit=False)
    assert [len(X) for X in fits] == [100] * (3 * 2)


@pytest.mark.parametrize("classes", [2, 3])
def test_all_eight_classifiers_find_a_plain_signal(classes, tmp_path):
    table = as_table(*fusion_cohort(60, {"pft": 3}))
    table["outcome"] = np.arange(60) % classes
    table["pft_0"] += 3 * table["outcome"]
    job = job_for(table, tmp_path)
    grid = run_grid(job.experiment(fusion_entry(job)), ["clinical"], CLASSIFIERS, audit=False)
    assert len(grid.scored) == 32 and min(scored.score("auc") for scored in grid.scored.values()) > 0.7


def test_the_audit_shows_leakage_on_noise_where_the_honest_grid_shows_none(tmp_path):
    honest, leaky = [], []
    for seed in range(6):
        job = job_for(as_table(*fusion_cohort(60, {"rad": 300}, signal=0, seed=seed)), tmp_path)
        grid = run_grid(job.experiment(fusion_entry(job)), ["clinical"], ["LR"], audit=True)
        cell = grid.audit.set_index("Experiment").loc["Lasso-selected"]
        honest.append(cell["Honest AUC"])
        leaky.append(cell["Leaky AUC (invalid)"])
    assert np.mean(honest) == pytest.approx(0.5, abs=0.07) and np.mean(leaky) > np.mean(honest) + 0.1


def test_sets_of_blocks_do_not_explode():
    assert [len(block_sets("abcdefg"[:count])) for count in (1, 2, 3, 4, 7)] == [1, 3, 7, 15, 15]


def test_bad_requests_are_refused_before_any_work(tmp_path):
    table = as_table(*fusion_cohort(30, {"pft": 3}))
    with pytest.raises(LungfeatError, match="Give one of MLP"):
        fusion_study(table, tmp_path, classifier="xgb")
    with pytest.raises(LungfeatError, match="use train"):
        fusion_study(table, tmp_path, cv=0)
    with pytest.raises(LungfeatError, match="with_density"):
        fusion_study(table, tmp_path, with_density=True)
