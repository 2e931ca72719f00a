"""The recommended way from a raw table to risks."""

from collections.abc import Sequence

from sklearn.pipeline import Pipeline

from ..._core._parameters import Seed, check_choice
from ..cohort._encoder import CohortEncoder
from ..selection._selector import NCASelector
from ._logistic import KernelLogistic, RidgeLogistic
from ._svc import BayesSVC

MODELS = ("kernel", "logistic", "svm")


def make_cohort_pipeline(
    random_state: Seed = None, *, model: str = "kernel", keep: Sequence[str | int] = ()
) -> Pipeline:
    """Make the recommended model, from a table with gaps and words to calibrated risks.

    Parameters
    ----------
    random_state : int, RandomState or None, default=None
        Seeds every step.
    model : {"kernel", "logistic", "svm"}, default="kernel"
        "kernel" is :class:`KernelLogistic`, and "logistic" is :class:`RidgeLogistic`, its
        baseline. "svm" is the published study's :class:`NCASelector` and :class:`BayesSVC`,
        which take far longer, and whose risks are too bold where there is little signal.
    keep : sequence of str or int, default=()
        Columns that the selector of "svm" must keep. The other models drop none.

    Returns
    -------
    Pipeline
        Its steps are ``encoder``, for "svm" ``selector``, and ``classifier``. Give weights
        as ``classifier__sample_weight``. With metadata routing on, ``sample_weight`` and
        ``groups`` reach every step that takes them.

    See Also
    --------
    evaluate_classifier : Say how well it predicts new patients.
    RiskEquation : A model that can be handed on without the cohort.

    Examples
    --------
    >>> from skcellmix.datasets import make_cohort
    >>> cohort = make_cohort(random_state=0)
    >>> model = make_cohort_pipeline().fit(cohort.data[:60], cohort.target[:60])
    >>> model.predict_proba(cohort.data[60:]).shape
    (30, 2)
    """
    check_choice("model", model, MODELS)
    steps = [("encoder", CohortEncoder())]
    if model == "svm":
        steps.append(("selector", NCASelector(keep=keep, random_state=random_state)))
    classifier = {"kernel": KernelLogistic, "logistic": RidgeLogistic, "svm": BayesSVC}[model]
    pipeline = Pipeline([*steps, ("classifier", classifier(random_state=random_state))])
    return pipeline.set_output(transform="pandas")
