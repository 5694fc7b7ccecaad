"""The kinds of outcome. Fusion, evaluation and storage are written once, against `Outcome`."""

from collections.abc import Sequence

from lungfeat.learn.outcomes.base import Outcome
from lungfeat.learn.outcomes.classes import Classes, Grades
from lungfeat.learn.outcomes.measurement import Measurement
from lungfeat.learn.outcomes.survival import Survival

__all__ = ["Classes", "Grades", "Measurement", "Outcome", "Survival", "as_outcome"]


def as_outcome(outcome: str | Outcome, horizons: Sequence[float] = ()) -> Outcome:
    if isinstance(outcome, Outcome):
        return outcome
    kinds = {kind.name: kind for kind in (Classes(), Grades(), Measurement(), Survival(tuple(horizons)))}
    if outcome not in kinds:
        raise ValueError(f"outcome is {outcome!r}. Use one of {', '.join(kinds)}.")
    return kinds[outcome]
