import numpy as np
import pytest
from statsmodels.duration.survfunc import SurvfuncRight, survdiff

from lungfeat.evaluation.outcome_curves import log_rank, survival_curve
from lungfeat.evaluation.sample_size import patients_per_parameter


@pytest.fixture
def follow_up():
    rng = np.random.default_rng(0)
    group = rng.integers(3, size=150)
    return np.ceil(rng.exponential(10 + 3 * group)), (rng.random(150) < 0.7) * 1.0, group


def test_kaplan_meier_and_its_interval_equal_statsmodels(follow_up):
    time, event, _ = follow_up
    reference = SurvfuncRight(time, event)
    known = reference.surv_prob > 0
    share, error = reference.surv_prob[known], reference.surv_prob_se[known]
    curve = survival_curve(time, event).set_index("time")
    assert curve.loc[0].tolist() == [1, 1, 1]
    curve = curve.loc[reference.surv_times[known]]
    np.testing.assert_allclose(curve["survival"], share)
    np.testing.assert_allclose(
        curve["low"], share ** np.exp(1.959964 * error / (share * -np.log(share))), rtol=1e-6
    )


def test_the_log_rank_test_equals_statsmodels(follow_up):
    assert log_rank(*follow_up) == pytest.approx(survdiff(*follow_up)[1])


def test_patients_per_parameter_give_the_expected_shrinkage():
    patients, parameters, r2 = 30 * patients_per_parameter(0.05), 30, 0.05
    chi_square = -patients * np.log(1 - r2 / 0.9)  # of the likelihood ratio, from the apparent R²
    assert 1 - parameters / chi_square == pytest.approx(0.9)  # van Houwelingen's
