"""Plots of held-out scores and risks."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd

from .._core._errors import InputError
from .._core._parameters import check_number
from ..clinical.evaluation import _curves
from ..clinical.evaluation._metrics import Answers, auc
from ..clinical.evaluation._predictions import answers, split
from . import _style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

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
    """
    models, ax = _models(predictions), _style.axes(ax, 4.6, 4.6)
    for name, held_out in models:
        alarms, found = _curves.roc(held_out)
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
        Held-out answers, as from ``cross_predict``, or several under their names. Each
        model in a table gets a curve, at its largest fold count.
    n_bins : int, optional
        Groups of equal size, by risk, each drawn with its 95% interval. By default there
        is one for every 40 patients, from 4 to 10.
    ax : Axes, optional
        Where to draw.

    Returns
    -------
    Axes
    """
    check_number("n_bins", n_bins, 1, 1000, integer=True, also=(None,))
    models, ax = _models(predictions, risks=True), _style.axes(ax, 4.6, 4.6)
    top = 0.0
    for name, held_out in models:
        bins = n_bins or int(np.clip((held_out.patients.max() + 1) // 40, 4, 10))
        risk, observed, low, high = _curves.calibration(held_out, bins)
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
        Held-out answers, as from ``cross_predict``, or several under their names. Each
        model in a table gets a curve, at its largest fold count.
    ax : Axes, optional
        Where to draw.

    Returns
    -------
    Axes

    References
    ----------
    Vickers and Elkin (2006). Decision curve analysis: a novel method for evaluating
    prediction models. Medical Decision Making 26:565.
    """
    models, ax = _models(predictions, risks=True), _style.axes(ax, 4.6, 4.6)
    first = models[0][1]
    rate = np.average(first.truth == 0, weights=first.weights)
    thresholds = np.linspace(0, min(0.4 + rate, 0.95), 96)
    for name, held_out in models:
        ax.plot(thresholds, _curves.net_benefit(held_out, thresholds), label=name)
    everyone = rate - (1 - rate) * thresholds / (1 - thresholds)
    ax.plot(thresholds, everyone, label="Treat everyone", **_REFERENCE)
    ax.axhline(0, color="0.1", linewidth=1, label="Treat no one")
    ax.set(xlim=thresholds[[0, -1]], ylim=(-0.25 * rate, 1.05 * rate))
    ax.set(xlabel="Risk above which one would treat", ylabel="Net benefit")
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
