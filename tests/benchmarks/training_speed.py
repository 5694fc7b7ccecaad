"""The Lasso beside scikit-learn's, one fit, `train` and `study fusion`, at 404 x 15,151.

python -m tests.benchmarks.training_speed [lasso] [fit] [train] [study] [coxnet]
"""

import multiprocessing
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import psutil
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LassoCV
from sklearn.model_selection import KFold
from sklearn.preprocessing import minmax_scale, scale
from threadpoolctl import threadpool_limits

from lungfeat.evaluation.models import fusion_model
from lungfeat.learn.lasso import LassoSelector
from tests.benchmarks.timing import timed
from tests.learn.cohorts import as_table, fusion_cohort, outcome_from

PEER_CAP_S = 60


def cpu_seconds(estimator, X, y):
    with threadpool_limits(1), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return timed(lambda: estimator.fit(X, y))[0]


def lasso():
    X, y, blocks = fusion_cohort(323)
    LassoSelector().fit(X[:, :5], y)  # compiles
    for name in ("radiomics", "cnn"):
        block = minmax_scale(X[:, blocks[name]])
        ours = cpu_seconds(LassoSelector(), block, y)
        with multiprocessing.Pool(1) as pool:
            peer = pool.apply_async(cpu_seconds, (LassoCV(cv=10), block, y))
            worker = psutil.Process(multiprocessing.active_children()[0].pid)
            while not peer.ready() and worker.cpu_times().user < PEER_CAP_S:
                peer.wait(0.5)
            theirs, over = (peer.get(), "") if peer.ready() else (PEER_CAP_S, "over ")
        print(
            f"Lasso on {block.shape}: {ours:.3f} CPU s; LassoCV {over}{theirs:.1f}; {over}{theirs / ours:.0f}x"
        )


def fit():
    X, y, blocks = fusion_cohort()
    LassoSelector().fit(X[:, :5], y)
    for preset in (None, "paper"):
        print(f"One fit, {preset or 'default'}: {cpu_seconds(fusion_model(blocks, preset), X, y):.1f} CPU s")


def command(*arguments, kind="classes"):
    """Wall time, and the CPU time and peak memory of the command with its workers."""
    with tempfile.TemporaryDirectory() as folder:
        X, y, blocks = fusion_cohort()
        table, cohort = Path(folder, "cohort.parquet"), as_table(X, y, blocks)
        data = [
            "--table",
            table,
            "--label",
            "outcome",
            "--block",
            "radiomics=radiomics_*",
            "--block",
            "cnn=cnn_*",
        ]
        if kind == "survival":
            cohort[["years", "outcome"]] = outcome_from(kind, 1.5 * y)
            data += ["--time", "years"]
        elif kind != "classes":
            cohort["outcome"] = outcome_from(kind, 2.0 * y - 1)
            data += ["--outcome", kind]
        cohort.to_parquet(table)
        start, peak, spent = time.monotonic(), 0, {}
        process = psutil.Popen(
            [sys.executable, "-m", "lungfeat", *arguments, *data, "-o", Path(folder, "model")]
        )
        while process.poll() is None:
            try:
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
                spent |= {member.pid: sum(member.cpu_times()[:2]) for member in family}
            except psutil.NoSuchProcess:
                pass
            time.sleep(0.2)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, arguments)
    wall = time.monotonic() - start
    print(
        f"{' '.join(arguments)}, {kind}: {wall:.0f} s, {sum(spent.values()):.0f} CPU s, {peak / 2**30:.2f} GiB"
    )


def train():
    for kind in ("classes", "survival", "continuous", "ordinal"):
        command("train", kind=kind)


def coxnet():
    """Beside scikit-survival's path of 100 penalties on all rows and in ten folds, if that is installed."""
    from sksurv.linear_model import CoxnetSurvivalAnalysis
    from sksurv.util import Surv

    X, y, blocks = fusion_cohort(323)
    X, y = scale(X[:, blocks["radiomics"]]), outcome_from("survival", 1.5 * y)
    LassoSelector(outcome="survival").fit(X[:, :5], y)
    ours, theirs = (
        cpu_seconds(LassoSelector(outcome="survival"), X, y),
        Surv.from_arrays(y[:, 1] > 0, y[:, 0]),
    )
    whole = CoxnetSurvivalAnalysis(l1_ratio=1.0)
    peer = cpu_seconds(whole, X, theirs)
    for rows, _ in KFold(10).split(X):
        if peer < PEER_CAP_S:
            peer += cpu_seconds(
                CoxnetSurvivalAnalysis(l1_ratio=1.0, alphas=whole.alphas_), X[rows], theirs[rows]
            )
    print(f"Survival selection on {X.shape}: {ours:.3f} CPU s; Coxnet {peer:.1f} or more; {peer / ours:.0f}x")


def study():
    command("study", "fusion", "--repeats", "1")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (lasso, fit, train, study, coxnet)}
    for name in sys.argv[1:] or ("lasso", "fit", "train", "study"):
        parts[name]()
