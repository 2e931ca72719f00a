"""Fit the regression equation that can be handed on."""

from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..._core._columns import Missing
from ..._core._errors import holding_warnings
from ..._core._parameters import check_number
from ..cohort._censoring import FollowUp
from ..cohort._decisions import Names
from ..cohort._encoder import RawTableEstimator
from ..cohort._scaling import Scale
from ..cohort._schema import Schema
from ..cohort._training import Training
from ._equation import FEWEST_PATIENTS, Equation, Term, design_of
from ._logistic import RiskClassifier
from ._surfaces import fit_average, linear


class RiskEquation(RawTableEstimator, RiskClassifier):
    """A penalised logistic regression on a raw table, whose equation can be handed on.

    It is fitted as :class:`KernelLogistic` is, but is linear in the features' own units,
    since ranks would give away every patient's values. A skewed measurement is logged, and
    each is held within 3 SD of its mean. A gap counts as average, as does a category of
    fewer than five patients, which the equation never names.

    Parameters
    ----------
    max_features : int, default=30
        Of more columns than this, the equation keeps those that best reproduce the scores
        of the whole model.
    id_column, missing, keep, drop, categorical
        As in :class:`CohortEncoder`.

    Attributes
    ----------
    equation_ : Equation
        All that it predicts with.
    classes_, shares_, threshold_
        As in :class:`KernelLogistic`.

    See Also
    --------
    Equation : Print, save, load and apply the result.
    make_cohort_pipeline : A little more accurate, but it holds the cohort's values.

    Examples
    --------
    >>> from skcellmix.datasets import make_cohort
    >>> cohort = make_cohort(random_state=1)
    >>> model = RiskEquation(max_features=3).fit(cohort.data, cohort.target)
    >>> model.equation_.columns == cohort.risk_factors
    True
    """

    def __init__(
        self,
        max_features: int = 30,
        *,
        id_column: str | None = "auto",
        missing: Missing = "auto",
        keep: Names = (),
        drop: Names = (),
        categorical: Names = (),
    ) -> None:
        self.max_features = max_features
        self.id_column = id_column
        self.missing = missing
        self.keep = keep
        self.drop = drop
        self.categorical = categorical

    def _fit(self, frame: pd.DataFrame, training: Training, follow_up: FollowUp | None) -> None:
        check_number("max_features", self.max_features, 1, integer=True)
        (schema, features, *_), weights = self._decide(frame), training.weights
        schema = schema.learn(features, weights, FEWEST_PATIENTS)
        # Rare categories are unknown to the equation on purpose.
        with holding_warnings():
            columns, features = schema.features, schema.read(features)
        blocks = [design_of(column, features[column.name]) for column in columns]
        # A term adds nothing at a category's shares, or else at 0.
        totals = [weights @ np.nan_to_num(block) for block in blocks]
        means = [t / t.sum() if len(t) > 1 else 0 * t for t in totals]
        sources = np.repeat(np.arange(len(columns)), [block.shape[1] for block in blocks])
        centred = [np.nan_to_num(block - mean) for block, mean in zip(blocks, means, strict=True)]
        design = np.hstack(centred or [np.zeros((len(frame), 1))])
        # The two indicators of a yes or no say one thing, and count as one feature.
        paired = np.bincount(sources)[sources] == 2 if columns else False
        units = Scale(design, True, weights).scaler.scale_ * np.where(paired, np.sqrt(2), 1)
        scaled = design / units
        surface = self._learn(partial(fit_average, expand=linear), scaled, training, follow_up)
        lines = surface.as_lines(scaled, weights)
        kept, slopes = _shorten(scaled, weights, lines[1:], sources, self.max_features)
        terms = []
        for i in kept:
            own = (slopes / units[:, None])[sources == i]
            column = columns[i]._replace(name=str(columns[i].name))
            terms.append(Term(column, (own - means[i] @ own).tolist()))
        facts, counted = self._settled or Schema(()), weights > 0
        self.equation_ = Equation(
            self.classes_.tolist(),
            self.shares_.tolist(),
            len(np.unique(training.patients[counted])),
            lines[0].tolist(),
            terms,
            facts.outcome,
            facts.event,
            facts.horizon,
            None if facts.time is None else str(facts.time),
            list(map(str, facts.id_columns)),
            training.rare_classes(FEWEST_PATIENTS),
            facts.unit,
            list(facts.competing),
            list(facts.censored),
        )

    def _risks(self, frame: pd.DataFrame) -> NDArray:
        return self.equation_.risks(frame)


def _shorten(
    X: NDArray, weights: NDArray, slopes: NDArray, sources: NDArray, most: int
) -> tuple[NDArray, NDArray]:
    """Keep the features that best reproduce the scores, and let them stand in for the others.

    The correlations are shrunk as the columns outnumber the patients, or a few features
    would reproduce by chance what the others had learned by heart.
    """
    if len(np.unique(sources)) <= most:
        return np.unique(sources), slopes
    trust = weights.sum() / (weights.sum() + X.shape[1])
    X = X * np.sqrt(trust * weights / weights.sum())[:, None]
    kept, short = np.zeros(len(sources), dtype=bool), np.zeros_like(slopes)
    targets = X.T @ (X @ slopes) + (1 - trust) * slopes
    for _ in range(most):
        left = targets - X.T @ (X @ short) - (1 - trust) * short
        kept |= sources == sources[np.where(kept, -1, np.sum(left**2, axis=1)).argmax()]
        covariances = X[:, kept].T @ X[:, kept] + (1 - trust) * np.eye(kept.sum())
        short[kept] = np.linalg.solve(covariances, targets[kept])
    return np.unique(sources[kept]), short
