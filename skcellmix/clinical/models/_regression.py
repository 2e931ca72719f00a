"""Fit the regression equation that can be handed on."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils import Tags

from ..._core._errors import holding_warnings
from ..._core._estimators import check_columns, validate
from ..._core._parameters import check_number
from ..._core._tables import Table
from ..cohort._columns import category_codes
from ..cohort._encoder import CohortEncoder
from ..selection._scaling import Scale, normal_scores
from ..selection._training import Training
from ._classes import RiskClassifier
from ._equation import Category, Equation, Measurement, named_frame, read
from ._laplace import Outcome
from ._surfaces import fit_average, linear

# A term that rests on fewer patients than this would tell of them.
FEWEST_PATIENTS = 5
# Values are held within this many SDs of the mean, so that a mistyped one cannot decide.
REACH = 3.0
# The usual bound of a marked skew. Beyond it, a positive measurement is logged.
MARKED_SKEW = 1.0


class RiskEquation(RiskClassifier):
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
    id_column : str, "auto" or None, default="auto"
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

    def __init__(self, max_features: int = 30, *, id_column: str | None = "auto") -> None:
        self.max_features = max_features
        self.id_column = id_column

    def _fit(self, table: Table, outcome: Outcome, training: Training) -> None:
        check_number("max_features", self.max_features, 1, integer=True)
        frame, weights = named_frame(table), training.weights
        categories = CohortEncoder(id_column=self.id_column).fit(table).categories_
        columns = read(frame, [levels is None for levels in categories])
        found = map(partial(_term, weights=weights), frame.columns, columns, categories)
        used = [(term, cells) for term, cells in zip(found, columns, strict=True) if term]
        # Rare categories are unknown to the terms on purpose.
        with holding_warnings():
            terms, blocks = [term for term, _ in used], [term.design(cells) for term, cells in used]
        means = [_zero(*pair, weights) for pair in zip(terms, blocks, strict=True)]
        sources = np.repeat(np.arange(len(terms)), [block.shape[1] for block in blocks])
        centred = [np.nan_to_num(block - mean) for block, mean in zip(blocks, means, strict=True)]
        design = np.hstack(centred or [np.zeros((len(frame), 1))])
        # The two indicators of a yes or no say one thing, and count as one feature.
        paired = np.bincount(sources)[sources] == 2 if terms else False
        units = Scale(design, True, weights).scaler.scale_ * np.where(paired, np.sqrt(2), 1)
        scaled = design / units
        lines = fit_average(scaled, outcome, weights, linear).as_lines()
        kept, slopes = _shorten(scaled, weights, lines[1:], sources, self.max_features)
        slopes /= units[:, None]
        self.equation_ = Equation(
            self.classes_.tolist(),
            self.shares_.tolist(),
            len(np.unique(training.patients[weights > 0])),
            lines[0].tolist(),
            [_fitted(terms[i], slopes[sources == i], means[i]) for i in kept],
        )

    def _risks(self, table: Table) -> NDArray:
        return self.equation_.risks(table)

    def _check(self, table: Table, reset: bool) -> Table:
        if table.has_column_names:
            check_columns(self, table, reset=reset)
        else:
            values = validate(self, table, reset=reset, ensure_all_finite="allow-nan")
            table = replace(table, values=values)
        self._columns: pd.Index = table.columns if reset else self._columns
        return replace(table, columns=self._columns)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _term(
    name: str, cells: NDArray | pd.Series, categories: list[str] | None, weights: NDArray
) -> Measurement | Category | None:
    """Choose how a column is read, or leave it out if too few patients differ in it."""
    if categories is not None:
        codes = category_codes(cells, categories)[0]
        sizes = np.bincount(codes + 1, weights, len(categories) + 1)[1:]
        levels = [categories[i] for i in np.flatnonzero(sizes >= FEWEST_PATIENTS - 1e-9)]
        return Category(name, levels, []) if len(levels) > 1 else None
    values, weights = (part[~np.isnan(cells) & (weights > 0)] for part in (cells, weights))
    sizes = np.bincount(np.unique(values, return_inverse=True)[1], weights)
    if sizes.sum() - sizes.max(initial=0) < FEWEST_PATIENTS - 1e-9:
        return None
    if len(sizes) == 2:
        return Measurement(name, float(np.average(values, weights=weights)), None, False, [])
    # The moments leave out the far tails, so that no limit follows from one patient's value.
    distinct, scores = normal_scores(values, weights)
    inner = distinct[np.abs(scores) < 2]
    values = np.clip(values, inner[0], inner[-1]) if len(inner) > 1 else values
    log = bool(values.min() > 0 and _moments(values, weights)[2] > MARKED_SKEW)
    mean, sd, _ = _moments(np.log(values) if log else values, weights)
    marks = mean + REACH * sd * np.array([0, -1, 1])
    typical, *limits = (np.exp(marks) if log else marks).tolist()
    return Measurement(name, typical, limits, log, [])


def _moments(values: NDArray, weights: NDArray) -> tuple[float, float, float]:
    """Return the mean, the SD and the skewness."""
    mean = np.average(values, weights=weights)
    second, third = (np.average((values - mean) ** power, weights=weights) for power in (2, 3))
    return mean, np.sqrt(second), third / second**1.5


def _zero(term: Measurement | Category, block: NDArray, weights: NDArray) -> NDArray:
    """Return the values at which a term is to add nothing: a category's shares, or else 0."""
    totals = weights @ np.nan_to_num(block)
    return totals / totals.sum() if isinstance(term, Category) else np.zeros(1)


def _fitted(term: Measurement | Category, slopes: NDArray, zero: NDArray) -> Measurement | Category:
    return replace(term, coefficients=(slopes - zero @ slopes).tolist())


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
