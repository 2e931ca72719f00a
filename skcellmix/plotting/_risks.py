"""Plots of held-out scores and risks, and the curves that they draw."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._core._errors import InputError
from .._core._parameters import check_number
from ..clinical.cohort._censoring import COMPETING, incidence
from ..clinical.evaluation._metrics import Answers, auc
from ..clinical.evaluation._predictions import answers, follow_up_of, scored, split
from . import _style
from ._style import Axes

Predictions: TypeAlias = pd.DataFrame | Mapping[str, pd.DataFrame]

_REFERENCE: dict[str, Any] = {"color": "0.45", "linewidth": 1, "linestyle": "--"}


def plot_roc(predictions: Predictions, ax: Axes | None = None) -> Axes:
    """Plot the events that are found against the false alarms, over all cut-offs.

    The curve is the mean of the folds' curves, so its area is the reported AUC.

    Parameters
    ----------
    predictions : DataFrame, or mapping of str to DataFrame
        Held-out answers, as from ``cross_predict``, or several under their names. Each
        model in a table gets a curve, at its largest fold count.
    ax : Axes, optional
        Where to draw.

    Returns
    -------
    Axes

    See Also
    --------
    plot_calibration : Whether the risks themselves are right.

    Examples
    --------
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from skcellmix import cross_predict
    >>> from skcellmix.datasets import make_cohort
    >>> cohort = make_cohort(random_state=0)
    >>> ax = plot_roc(cross_predict(GaussianNB(), cohort.data, cohort.target, 5, 1))
    """
    models, ax = _models(predictions), _style.axes(ax, 4.6, 4.6)
    for name, held_out in models:
        alarms, found = roc(held_out)
        ax.plot(alarms, found, label=f"{name}: AUC {auc(held_out)[0]:.2f}")
    ax.plot([0, 1], [0, 1], label="Chance", **_REFERENCE)
    ax.set(xlim=(-0.01, 1), ylim=(0, 1.01), xlabel="1 − specificity", ylabel="Sensitivity")
    return _with_legend(ax)


def plot_calibration(
    predictions: Predictions, n_bins: int | None = None, ax: Axes | None = None
) -> Axes:
    """Plot how often the event befell patients against the risk that they were given.

    Parameters
    ----------
    predictions : DataFrame, or mapping of str to DataFrame
        As for :func:`plot_roc`.
    n_bins : int, optional
        Groups of equal size, by risk, each drawn with its 95% interval. By default there
        is one for every 40 patients, from 4 to 10.
    ax : Axes, optional
        Where to draw.

    Returns
    -------
    Axes

    See Also
    --------
    plot_decision_curve : Whether acting on the risks would help.

    Examples
    --------
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from skcellmix import cross_predict
    >>> from skcellmix.datasets import make_cohort
    >>> cohort = make_cohort(random_state=0)
    >>> ax = plot_calibration(cross_predict(GaussianNB(), cohort.data, cohort.target, 5, 1))
    """
    check_number("n_bins", n_bins, 1, 1000, integer=True, also=(None,))
    models, ax = _models(predictions, risks=True), _style.axes(ax, 4.6, 4.6)
    top = 0.0
    for name, held_out in models:
        bins = n_bins or int(np.clip((held_out.patients.max() + 1) // 40, 4, 10))
        risk, observed, low, high = calibration(held_out, bins)
        (line,) = ax.plot(risk, observed, "o-", label=name)
        ax.vlines(risk, low, high, color=line.get_color(), alpha=0.5)
        top = max(top, risk.max(), high.max())
    ax.plot([0, 1], [0, 1], label="Perfect risks", **_REFERENCE)
    limits = 0, min(1.1 * top, 1.01)
    ax.set(xlim=limits, ylim=limits, xlabel="Predicted risk", ylabel="Share who had the event")
    return _with_legend(ax)


def plot_decision_curve(predictions: Predictions, ax: Axes | None = None) -> Axes:
    """Plot the net benefit of treating the patients whose risk is above each threshold.

    Net benefit is the events treated, less the needless treatments weighed by the odds at
    the threshold, per patient. A model is of use where it is above both simple policies.

    Parameters
    ----------
    predictions : DataFrame, or mapping of str to DataFrame
        As for :func:`plot_roc`.
    ax : Axes, optional
        Where to draw.

    Returns
    -------
    Axes

    See Also
    --------
    plot_calibration : Whether the risks are right.

    References
    ----------
    Vickers and Elkin (2006). Decision curve analysis: a novel method for evaluating
    prediction models. Medical Decision Making 26:565.

    Examples
    --------
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from skcellmix import cross_predict
    >>> from skcellmix.datasets import make_cohort
    >>> cohort = make_cohort(random_state=0)
    >>> ax = plot_decision_curve(cross_predict(GaussianNB(), cohort.data, cohort.target, 5, 1))
    """
    models, ax = _models(predictions, risks=True), _style.axes(ax, 4.6, 4.6)
    first = models[0][1]
    rate = np.average(first.truth == 0, weights=first.weights)
    thresholds = np.linspace(0, min(0.4 + rate, 0.95), 96)
    for name, held_out in models:
        ax.plot(thresholds, net_benefit(held_out, thresholds), label=name)
    everyone = rate - (1 - rate) * thresholds / (1 - thresholds)
    ax.plot(thresholds, everyone, label="Treat everyone", **_REFERENCE)
    ax.axhline(0, color="0.1", linewidth=1, label="Treat no one")
    ax.set(xlim=thresholds[[0, -1]], ylim=(-0.25 * rate, 1.05 * rate))
    ax.set(xlabel="Risk above which one would treat", ylabel="Net benefit")
    return _with_legend(ax)


def plot_survival(predictions: pd.DataFrame, n_groups: int = 3, ax: Axes | None = None) -> Axes:
    """Plot Kaplan-Meier curves for groups of equal size, by the risk that they were given.

    With competing events, the curves rise instead, and are Aalen and Johansen's cumulative
    incidences. They allow for unequal loss to follow-up as the scores do, and each ends where
    fewer than five of its patients are left.

    Parameters
    ----------
    predictions : DataFrame
        One model's held-out answers, from ``cross_predict`` with `time` and `horizon`.
    n_groups : int, default=3
        Number of groups.
    ax : Axes, optional
        Where to draw.

    Returns
    -------
    Axes

    See Also
    --------
    plot_calibration : The risks against the outcomes at the horizon.

    Examples
    --------
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from skcellmix import cross_predict
    >>> from skcellmix.datasets import make_cohort
    >>> cohort = make_cohort(200, 5, 100, follow_up=1000, random_state=0)
    >>> follow_up = {"time": cohort.time, "horizon": 365}
    >>> answers = cross_predict(GaussianNB(), cohort.data, cohort.target, 5, 1, **follow_up)
    >>> ax = plot_survival(answers)
    """
    check_number("n_groups", n_groups, 1, 10, integer=True)
    if "time" not in predictions or len(_models(predictions, risks=True)) > 1:
        raise InputError("Give the answers of one model, scored with a time and a horizon.")
    by_row = scored(predictions).groupby("row")
    rows = by_row.first().assign(risk=by_row["risk"].mean()).reset_index()
    groups = [group for _, group in rows.groupby(risk_groups(rows["risk"], n_groups))]
    ax, follow_up = _style.axes(ax, 6, 4.8), follow_up_of(rows)
    horizon, rises = follow_up.horizon, np.any(follow_up.ends == COMPETING)
    end, top = min(2 * horizon, max(horizon, rows["time"].nlargest(5).min())), 0.0
    for group in groups:
        times, risks = incidence(follow_up, group.index.to_numpy())
        shown = times <= min(group["time"].nlargest(5).min(), 1.02 * end)
        label = f"{len(group):,} patients, given a mean risk of {group['risk'].mean():.0%}"
        risks, top = np.r_[0, risks[shown]], max(top, risks[shown].max(initial=0))
        ax.step(np.r_[0, times[shown]], risks if rises else 1 - risks, where="post", label=label)
    ax.axvline(horizon, label="The horizon", **_REFERENCE)
    ticks = [tick for tick in horizon * np.arange(5) / 2 if tick <= end]
    at_risk = [[f"{t:g}", "", *(str((g["time"] >= t).sum()) for g in groups)] for t in ticks]
    ax.set_xticks(ticks, ["\n".join(lines) for lines in at_risk])
    ax.set(xlim=(0, 1.02 * end), ylim=(0, min(1.15 * top, 1.01) if rises else 1.01))
    ax.set_ylabel("Share who have had the event" if rises else "Share without the event")
    unit = f" in {unit}" if isinstance(unit := rows.iloc[0].get("unit"), str) else ""
    ax.set_xlabel(f"Time{unit}, and below it the patients still at risk in each group")
    return _with_legend(ax)


def _models(predictions: Predictions, risks: bool = False) -> list[tuple[str, Answers]]:
    """Return each model's name and answers; if `risks`, of those that give risks."""
    tables = predictions if isinstance(predictions, Mapping) else {"": predictions}
    models = [model for name, table in tables.items() for model in _named(name, table)]
    models = [model for model in models if not (risks and np.isnan(model[1].risks).any())]
    if not models:
        raise InputError("There are no risks to plot. Use a model that has predict_proba.")
    return models


def _named(name: str, table: pd.DataFrame) -> Iterator[tuple[str, Answers]]:
    for part in split(table):
        if "folds" not in part or part["folds"].iloc[0] == table["folds"].max():
            keys = [key for key in ("subset", "model") if key in table and table[key].nunique() > 1]
            words = _style.labels(filter(None, [name, *part[keys].iloc[0]]))
            yield ", ".join(words) or "Model", answers(part)


def _with_legend(ax: Axes) -> Axes:
    # Above the axes, where no curve can run through it.
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), frameon=False, borderaxespad=0.2)
    return ax


def roc(answers: Answers) -> tuple[NDArray, NDArray]:
    """Return false-alarm rates and mean sensitivities. A fold counts by its pairs."""
    alarms, curves, pairs = np.linspace(0, 1, 1001), [], []
    for rows in (answers.folds == fold for fold in np.unique(answers.folds)):
        events, weights = answers.truth[rows] == 0, answers.weights[rows]
        level = np.unique(-answers.scores[rows], return_inverse=True)[1]
        false, true = (
            np.r_[0, np.bincount(level, weights * side).cumsum()] for side in (~events, events)
        )
        if false[-1] and true[-1]:
            curves.append(np.interp(alarms, false / false[-1], true / true[-1]))
            pairs.append(false[-1] * true[-1])
    return np.r_[0, alarms], np.r_[0, np.average(curves, axis=0, weights=pairs)]


def risk_groups(risks: NDArray, n_groups: int) -> NDArray:
    """Number groups of equal size, from the lowest risk. Equal risks share a group."""
    edges = np.quantile(risks, np.linspace(0, 1, n_groups + 1)[1:-1])
    return np.unique(np.searchsorted(edges, risks), return_inverse=True)[1]


def calibration(answers: Answers, n_bins: int) -> NDArray:
    """Return, for groups by risk: mean risks, event rates, and their low and high limits."""
    bins = risk_groups(answers.risks, n_bins)
    groups = [bins == number for number in range(bins.max() + 1)]
    rates = [answers.share(answers.truth == 0, group, 1.96) for group in groups]
    return np.c_[[answers.risks[group].mean() for group in groups], rates].T


def net_benefit(answers: Answers, thresholds: NDArray) -> NDArray:
    """Return the gain per patient from treating those at or above each threshold."""
    passed = np.searchsorted(thresholds, answers.risks, side="right")
    shares, n = answers.weights / answers.weights.sum(), len(thresholds)
    true, false = (
        np.bincount(passed, shares * side, n + 1)[:0:-1].cumsum()[::-1]
        for side in (answers.truth == 0, answers.truth > 0)
    )
    return true - false * thresholds / (1 - thresholds)
