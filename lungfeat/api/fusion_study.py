"""`lungfeat study fusion`."""

from collections.abc import Sequence

from lungfeat.api.train import fusion_entry
from lungfeat.api.training import Job, Result
from lungfeat.errors import LungfeatError
from lungfeat.evaluation.models import METHODS
from lungfeat.report.fusion_study import audit_table, grid_sections, grid_table
from lungfeat.studies.fusion import WIDE, choose_classifiers, run_grid, studied_blocks


def fusion_study(
    job: Job, *, with_density: bool = False, leakage_audit: bool = False, classifiers: Sequence[str] = ()
) -> Result:
    """Deliver the model of `train`, and run the paper's four experiments on the same folds."""
    if not job.settings.design.evaluates:
        raise LungfeatError("The fusion study compares models on held-out rows. For --cv 0, use train.")
    blocks, names = studied_blocks(job.dataset, with_density), choose_classifiers(classifiers or ())
    experiment = job.experiment(fusion_entry(job))
    grid = run_grid(experiment, blocks, names, leakage_audit)
    methods = (
        f"{METHODS[job.settings.preset]} Separately, min-max scaled, Lasso-selected, PCA-fused, and selected plus "
        f"fused features of the blocks {', '.join(blocks)}, alone and combined, were passed to {', '.join(names)}. "
        f"These had scikit-learn's defaults, but the MLP had the published settings and boosting used histograms "
        f"from {WIDE} columns up."
    )
    tables = {"experiments": grid_table(grid), "leakage_audit": audit_table(grid)}
    return job.deliver(
        experiment,
        title=f"Fusion study of {job.dataset.schema.label}",
        methods=methods,
        sections=grid_sections(grid),
        metrics={name: table.to_dict("records") for name, table in tables.items()},
    )
