"""stability.csv: how well each feature tells patients apart, beside what perturbation or a repeat does to it."""

import logging
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lungfeat.cohort.case import Case
from lungfeat.cohort.folder import STABILITY, STABILITY_FIGURE, RunFolder
from lungfeat.cohort.recipe import digest
from lungfeat.cohort.register import read_register
from lungfeat.cohort.repeats import read_repeats
from lungfeat.cohort.run import Run
from lungfeat.errors import LungfeatError
from lungfeat.features.icc import LEAST_SUBJECTS, icc
from lungfeat.tables import write_table

logger = logging.getLogger(__name__)

SAMPLE_SCANS = 20
REPEAT_DAYS = 30  # scans further apart may show the course of a disease
STABLE_ICC = 0.75


def choose_sample(folder: RunFolder, cases: Sequence[Case]) -> set[str]:
    """The IDs of the scans to perturb: one for each patient, by lot, but for those that the run has perturbed."""
    register = read_register(folder)
    done = {name for name in register if (record := folder.record(name)) and record.repeats}
    scans: dict[str, str] = {}  # by patient
    for case in sorted(cases, key=lambda case: (case.case_id not in done, digest(case.scan_id))):
        if not case.problem:
            scans.setdefault(case.patient or case.scan_id, case.scan_id)
    listed = {case.scan_id for case in cases}
    elsewhere = {register[name].scan_id for name in done if register[name].state != "declined"} - listed
    if len(scans) + len(elsewhere) < LEAST_SUBJECTS:
        raise LungfeatError(
            f"--stability compares patients, and needs at least {LEAST_SUBJECTS}; {SAMPLE_SCANS} are better. "
            "Pass more scans, or give --no-stability."
        )
    return set(list(scans.values())[: max(SAMPLE_SCANS - len(elsewhere), 0)])


def write_stability(run: Run, repeated: list[tuple[str, str]] | None) -> None:
    """`repeated` lists the cases and blocks that were perturbed. None means that stability is not wanted."""
    (file := run.path / STABILITY).unlink(missing_ok=True)
    (run.path / STABILITY_FIGURE).unlink(missing_ok=True)  # the report draws it anew
    if repeated is None:
        return
    cases, parts = run.cases.query("usable"), []
    for block in dict.fromkeys(block for _, block in repeated):
        sampled = cases.index.intersection([case_id for case_id, held in repeated if held == block])
        for region, members in _regions(cases, sampled).items():
            parts.append(_rows(run, block, members, sampled).assign(region=region))
    if not parts or (table := pd.concat(parts, ignore_index=True))["icc"].isna().all():
        logger.warning("Stability is not known: fewer than %d usable scans were perturbed.", LEAST_SUBJECTS)
        return
    write_table(table.round(4), file)
    share = (table["icc"] >= STABLE_ICC).mean()
    logger.info(
        "In %d perturbed scans, %.0f%% of the features have an ICC of %g or more. See %s.",
        *(table["perturbed_scans"].max(), 100 * share, STABLE_ICC, file),
    )


def feature_family(block: str, name: str) -> str:
    """Such as "glcm, wavelet".

    Examples
    --------
    >>> feature_family("radiomics", "left_log-sigma-1-0-mm-3D_glcm_Idm")
    'glcm, log'
    """
    match = re.search(r"(?:^|_)([a-z]+)[^_]*_([^_]+)_[^_]+$", name) if block == "radiomics" else None
    return f"{match[2]}, {match[1]}" if match else block


def _regions(cases: pd.DataFrame, sampled: pd.Index) -> dict[str, pd.DataFrame]:
    """Each region by itself, since a tumour's difference from a lung would pass for stability.

    Where every region has a name of its own, as nodules may, they are taken together.
    """
    counts = cases.loc[sampled, "region"].value_counts(sort=False)
    common = counts.index[counts >= LEAST_SUBJECTS]
    return {region: cases[cases["region"] == region] for region in common} or {"": cases}


def _rows(run: Run, block: str, cases: pd.DataFrame, sampled: pd.Index) -> pd.DataFrame:
    features, folder = run.block(block), RunFolder(run.path)
    assert features is not None
    names, cases = list(features.columns), cases[cases.index.isin(features.index)]
    records = filter(None, map(folder.record, cases.index.intersection(sampled)))
    perturbed = [found for record in records if (found := read_repeats(record, block, names)) is not None]
    repeats = [features.loc[pair].to_numpy() for pair in _repeat_pairs(cases)]
    by_kind = {"perturbation": _icc(perturbed, len(names)), "repeat": _icc(repeats, len(names))}
    lower = np.where(
        by_kind["repeat"][0] < by_kind["perturbation"][0], by_kind["repeat"], by_kind["perturbation"]
    )
    columns = {
        "feature": names,
        "block": block,
        "family": [feature_family(block, name) for name in names],
        "region": "",
    }
    for prefix, values in {"": lower, **{f"{kind}_": each for kind, each in by_kind.items()}}.items():
        columns |= zip((f"{prefix}icc", f"{prefix}icc_low", f"{prefix}icc_high"), values, strict=True)
    return pd.DataFrame(columns).assign(perturbed_scans=len(perturbed), repeat_pairs=len(repeats))


def _icc(subjects: list[NDArray], features: int) -> NDArray[np.float64]:
    return icc(np.array(subjects)) if subjects else np.full((3, features), np.nan)


def _repeat_pairs(cases: pd.DataFrame) -> list[list[str]]:
    """For each patient and region, the first two different scans that are not known to be far apart in time."""
    known = cases[cases["patient"] != ""].drop_duplicates(["scan_key", "region"]).sort_values("scan_date")
    dates, pairs = pd.to_datetime(known["scan_date"], errors="coerce", format="ISO8601"), []
    for _, own in dates.groupby([known["patient"], known["region"]]):
        close = np.flatnonzero(~(own.diff().dt.days.to_numpy()[1:] > REPEAT_DAYS))
        if len(close):
            pairs.append(own.index[close[0] : close[0] + 2].tolist())
    return pairs
