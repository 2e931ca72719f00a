"""Simulated clinical cohorts."""

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.utils import Bunch, check_random_state

from .._core._parameters import Seed, check_number


def make_cohort(
    n_patients: int = 90,
    n_features: int = 28,
    n_events: int = 20,
    *,
    n_risk_factors: int = 3,
    effect: float = 1.5,
    follow_up: float | None = None,
    random_state: Seed = None,
) -> Bunch:
    """Simulate a small cohort with a few risk factors among irrelevant features.

    Features are independent and have their own units. A third of the irrelevant
    ones are yes-or-no; the rest are normal.

    Parameters
    ----------
    n_patients, n_features, n_events : int
        Sizes. The defaults are those of a study of hepatitis B reactivation.
    n_risk_factors : int, default=3
        Features that are higher in patients with the event. 0 gives pure noise.
    effect : float, default=1.5
        By how many SDs they are higher.
    follow_up : float, optional
        Also simulate a time for each patient, of up to this many days: to the event, or
        else to the last contact. Events come sooner where the risk factors are higher.
    random_state : int, RandomState or None, default=None
        Seed.

    Returns
    -------
    Bunch
        ``data`` (a DataFrame), ``target`` (1 for the event, otherwise 0) and the
        names of the ``risk_factors``. With `follow_up`, also each patient's ``time``.

    See Also
    --------
    skcellmix.evaluate_classifier : Scores a model on such a cohort.

    Examples
    --------
    >>> cohort = make_cohort(random_state=0)
    >>> cohort.data.shape, int(cohort.target.sum())
    ((90, 28), 20)
    """
    check_number("n_events", n_events, 0, n_patients, integer=True)
    check_number("n_risk_factors", n_risk_factors, 0, n_features, integer=True)
    rng = check_random_state(random_state)
    risky, others = np.split(rng.permutation(n_features), [n_risk_factors])
    centre, unit = rng.uniform(5, 10, n_features), rng.lognormal(0, 1.5, n_features)
    binary = others[: len(others) // 3]
    prevalence = rng.uniform(0.2, 0.5, len(binary))

    target = rng.permutation(np.arange(n_patients) < n_events).astype(int)
    values = rng.normal(size=(n_patients, n_features))
    values[:, risky] += effect * target[:, None]
    lateness = expit(-values[:, risky].sum(axis=1) / 2 + effect * n_risk_factors / 2)
    values = (values + centre) * unit
    values[:, binary] = rng.uniform(size=(n_patients, len(binary))) < prevalence
    names = pd.Index([f"feature {i}" for i in range(n_features)])
    cohort = Bunch(
        data=pd.DataFrame(values, columns=names),
        target=pd.Series(target, name="event"),
        risk_factors=names[np.sort(risky)].tolist(),
    )
    if follow_up is not None:
        check_number("follow_up", follow_up, 0, above=True)
        share = rng.uniform(size=n_patients)
        time = np.ceil(follow_up * np.where(target, share * lateness, np.sqrt(share)))
        cohort.time = pd.Series(time.astype(int), name="time")
    return cohort
