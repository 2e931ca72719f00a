"""Plots of feature selection, tuning and scores."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from .._core._errors import InputError
from .._core._estimators import check_input_features
from .._core._parameters import find_name
from ..clinical import BayesSVC, NCASelector
from . import _style
from ._style import Axes


def plot_alpha_path(selector: NCASelector, ax: Axes | None = None) -> Axes:
    """Plot the cross-validated loss against the penalty λ.

    Parameters
    ----------
    selector : NCASelector
        Fitted with several λ.
    ax : Axes, optional
        Where to draw.

    Returns
    -------
    Axes

    See Also
    --------
    plot_feature_weights : The weights that the chosen λ gives.

    Examples
    --------
    >>> from skcellmix import NCASelector
    >>> from skcellmix.datasets import make_cohort
    >>> cohort = make_cohort(n_features=5, random_state=0)
    >>> ax = plot_alpha_path(NCASelector(n_resamples=4).fit(cohort.data, cohort.target))
    """
    check_is_fitted(selector)
    if not len(selector.alphas_):
        raise InputError("The selector was given one λ, so it has no path. Use alpha='cv'.")
    ax = _style.axes(ax)
    losses = selector.loss_path_
    mean, error = (losses.mean(axis=1), losses.std(axis=1) / np.sqrt(max(losses.shape[1] - 1, 1)))
    ax.plot(selector.alphas_, mean, "o-", color=_style.STRONG, label="Mean and standard error")
    ax.fill_between(selector.alphas_, mean - error, mean + error, alpha=0.2, linewidth=0)
    ax.axvline(selector.alpha_, color="0.3", linestyle="--", label=f"λ = {selector.alpha_:.3g}")
    ax.set(xlabel="λ", ylabel="Held-out loss")
    ax.legend(frameon=False)
    return ax


def plot_feature_weights(
    selector: NCASelector | Pipeline,
    names: Sequence[str] | None = None,
    n_features: int = 30,
    ax: Axes | None = None,
) -> Axes:
    """Draw the largest feature weights, the selected ones in colour.

    Parameters
    ----------
    selector : NCASelector, or a Pipeline that has one
        Fitted. A Pipeline knows the columns' names even if its steps pass on arrays.
    names : sequence of str, optional
        The columns' names, if it was fitted on an array.
    n_features : int, default=30
        How many to draw.
    ax : Axes, optional
        Where to draw.

    Returns
    -------
    Axes

    See Also
    --------
    skcellmix.estimate_odds_ratios : Each feature's direction, and whether it can be believed.

    Examples
    --------
    >>> from skcellmix import NCASelector
    >>> from skcellmix.datasets import make_cohort
    >>> cohort = make_cohort(n_features=5, random_state=0)
    >>> ax = plot_feature_weights(NCASelector(n_resamples=4).fit(cohort.data, cohort.target))
    """
    if isinstance(selector, Pipeline):
        found = [i for i, step in enumerate(selector) if hasattr(step, "feature_weights_")]
        if not found:
            raise InputError("The Pipeline has no fitted NCASelector. Fit one that does.")
        names = selector[: found[0]].get_feature_names_out(names) if found[0] else names
        return plot_feature_weights(selector[found[0]], names, n_features, ax)
    check_is_fitted(selector)
    order = np.argsort(-selector.feature_weights_, kind="stable")[:n_features][::-1]
    shown = check_input_features(selector, names)[order]
    ax = _style.axes(ax, 5 + _style.room(shown), 1 + 0.22 * len(order))
    colors = np.where(selector.get_support()[order], _style.STRONG, _style.FAINT)
    bars = ax.barh(range(len(order)), selector.feature_weights_[order], color=colors)
    ax.set_yticks(range(len(order)), _style.labels(shown))
    ax.margins(x=0.1, y=0.01)
    ax.set_xlabel("Weight")
    if selector.n_resamples:
        shares = [f"{share:.0%}" for share in selector.selection_frequency_[order]]
        ax.bar_label(bars, shares, padding=3, size="small")
        ax.set_xlabel("Weight; 1 is no support (labels: how often in the better half)")
    return ax


def plot_search(classifier: BayesSVC, ax: Axes | None = None) -> Axes:
    """Plot each σ and box that the search tried, coloured by its score, and ring the one kept.

    Parameters
    ----------
    classifier : BayesSVC
        Fitted.
    ax : Axes, optional
        Where to draw.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from skcellmix import BayesSVC
    >>> from skcellmix.datasets import make_cohort
    >>> cohort = make_cohort(n_features=5, random_state=0)
    >>> ax = plot_search(BayesSVC(n_iter=6).fit(cohort.data, cohort.target))
    """
    check_is_fitted(classifier)
    ax = _style.axes(ax)
    results = classifier.cv_results_
    sigma, box = results["param_sigma"], results["param_box"]
    points = ax.scatter(sigma, box, c=results["mean_test_score"], s=45)
    kept = classifier.sigma_, classifier.box_
    ax.plot(*kept, "o", color="tab:red", fillstyle="none", markersize=14)
    ax.set(xscale="log", yscale="log", xlabel="σ", ylabel="Box constraint")
    ax.set_title(f"Kept: σ = {classifier.sigma_:.3g}, box = {classifier.box_:.3g}")
    ax.figure.colorbar(points, ax=ax, label="Inner cross-validated score")
    return ax


def plot_scores(
    scores: pd.DataFrame, metric: str = "balanced_accuracy", ax: Axes | None = None
) -> Axes:
    """Plot one metric with its interval for each row of a table of scores.

    Parameters
    ----------
    scores : DataFrame
        From ``evaluate_classifier``, ``compare_feature_subsets`` or ``validate_classifier``.
    metric : str, default="balanced_accuracy"
        Any column that has ``_low`` and ``_high``.
    ax : Axes, optional
        Where to draw.

    Returns
    -------
    Axes

    See Also
    --------
    plot_roc : The curve behind the AUC.

    Examples
    --------
    >>> from skcellmix import RidgeLogistic, evaluate_classifier
    >>> from skcellmix.datasets import make_cohort
    >>> cohort = make_cohort(n_features=5, random_state=0)
    >>> scores = evaluate_classifier(RidgeLogistic(), cohort.data, cohort.target, [3, 5], 1)
    >>> ax = plot_scores(scores, "auc")
    """
    metric = find_name(metric, [name for name in scores if f"{name}_low" in scores], "metric")
    keys = scores.index.to_frame().astype(str)
    if "folds" in keys:
        keys["folds"] += " folds"
    names = keys.agg(", ".join, axis=1)
    ax = _style.axes(ax, 5 + _style.room(names), 1.4 + 0.22 * len(scores))
    rows = np.arange(len(scores))[::-1]
    ax.hlines(rows, scores[f"{metric}_low"], scores[f"{metric}_high"], color=_style.STRONG)
    ax.plot(scores[metric], rows, "o", color=_style.STRONG)
    if metric in ("accuracy", "balanced_accuracy", "auc"):
        majority = metric == "accuracy"
        baseline = scores["majority_accuracy"].iloc[0] if majority else 0.5
        label = "Always the majority" if majority else "Chance, for two classes"
        ax.axvline(baseline, color="0.3", linestyle="--", label=label)
        ax.legend(loc="lower left", bbox_to_anchor=(0, 1), frameon=False)
    ax.set_yticks(rows, _style.labels(names))
    label = "AUC" if metric == "auc" else metric.replace("_", " ").capitalize()
    limits = min(0, scores[f"{metric}_low"].min()), max(1, scores[f"{metric}_high"].max())
    ax.set(xlim=limits, ylim=(-0.7, len(rows) - 0.3), xlabel=label)
    return ax
