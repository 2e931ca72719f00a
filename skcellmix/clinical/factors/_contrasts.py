"""What is compared for each feature, and the table of ratios that is made of it."""

from collections.abc import Callable, Hashable, Iterator
from typing import NamedTuple, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..._core._columns import FEW_VALUES
from ._firth import standardize

# Given a measurement's values, sorted, and its limits of three interquartile ranges beyond the
# quartiles, this gives the limits that far values are brought in to.
Fence: TypeAlias = Callable[[NDArray, float, float], tuple[float, float]]

# The adjusted model has a term for every five events, below which its estimates scatter widely,
# and no more than a reader can take in.
EVENTS_PER_TERM, MOST_TERMS = 5, 20


class Contrasts(NamedTuple):
    """Each comparison in words, and as a column of numbers in which it is a step of 1."""

    names: list[Hashable]
    features: NDArray
    """The position of its feature."""
    words: list[str]
    alone: NDArray
    """A category against its reference, with gaps for all the others."""
    joint: NDArray
    """A category against all the others, for a model that has them all."""

    @classmethod
    def of(cls, table: pd.DataFrame, fence: Fence) -> Self:
        """List the comparisons of these features. Each reference side is coded 0 or less."""
        found = [
            (name, number, *contrast)
            for number, (name, column) in enumerate(table.items())
            for contrast in _contrasts(column, fence)
        ]
        names, features, words, alone, joint = map(list, zip(*found, strict=True))
        return cls(names, np.array(features), words, np.column_stack(alone), np.column_stack(joint))

    def require(self, sides: NDArray) -> None:
        """Blank what was not recorded on each of these `sides`, since it compares nothing."""
        blank = ~(sides @ ~np.isnan(self.alone)).all(axis=0)
        self.alone[:, blank] = self.joint[:, blank] = np.nan

    def strongest(self, strengths: NDArray, weights: NDArray, n_events: float) -> list[int]:
        """Choose whole features, strongest first, while they fit and each says something new."""
        values, sd = standardize(self.joint.T, weights * ~np.isnan(self.joint.T))
        room = np.clip(n_events / EVENTS_PER_TERM, 2, MOST_TERMS)
        chosen: list[int] = []
        for feature in pd.unique(self.features[np.argsort(-strengths, kind="stable")]):
            terms = [*chosen, *np.flatnonzero((self.features == feature) & (sd > 0))]
            if len(chosen) < len(terms) <= room:
                covariances = np.atleast_2d(np.cov(values[terms], aweights=weights, ddof=0))
                chosen = terms if np.linalg.eigvalsh(covariances)[0] > 1e-3 else chosen
        return chosen

    def fewest(self, weights: NDArray) -> NDArray:
        """Count the patients on the smaller side of each."""
        sides = weights @ (self.alone > 0), weights @ (self.alone <= 0)
        return np.minimum(*sides).round().astype(int)

    def table(self, **slopes: NDArray) -> pd.DataFrame:
        """Lay out the ratios, given for each kind its slopes and their low and high limits."""
        index = pd.Index(self.names, name="feature", tupleize_cols=False)
        table = pd.DataFrame({"contrast": self.words}, index)
        for name, rows in slopes.items():
            with np.errstate(over="ignore"):
                table[[name, f"{name}_low", f"{name}_high"]] = np.exp(rows.T)
        return table


def verdicts(strengths: NDArray, p_values: NDArray, confidence: float) -> dict[str, NDArray]:
    """Return the columns that say which ratios to believe."""
    believed = p_values <= 1 - confidence + 1e-12
    return {"strength": strengths, "p_value": p_values, "risk_factor": believed}


def by_strength(ratios: pd.DataFrame) -> pd.DataFrame:
    """Put the strongest feature first, with all its contrasts, of which the strongest is first."""
    ordered = ratios.sort_values("strength", ascending=False, kind="stable")
    return ordered.iloc[np.argsort(pd.factorize(ordered.index)[0], kind="stable")]


def _reference(names: pd.Index, sizes: NDArray) -> int:
    """Choose the category to compare with: a "no", the first of two, or the commonest."""
    absent = names.str.lower().isin(["no", "none", "never", "absent", "negative", "normal"])
    if absent.any():
        return int(absent.argmax())
    return 0 if len(names) == 2 else int(sizes.argmax())


def _contrasts(column: pd.Series, fence: Fence) -> Iterator[tuple[str, NDArray, NDArray]]:
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes, names = column.cat.codes.to_numpy(), column.cat.categories
        usual = _reference(names, np.bincount(codes[codes >= 0], minlength=len(names)))
        for code in np.setdiff1d(range(len(names)), usual) if len(names) > 1 else [usual]:
            coded = np.select([codes == usual, codes == code], [0, 1], np.nan)
            joint = np.where(codes < 0, np.nan, codes == code)
            yield f"{names[code]} against {names[usual]}", coded, joint
    else:
        words, values = _measurement(column, fence)
        yield words, values, values


def _measurement(column: pd.Series, fence: Fence) -> tuple[str, NDArray]:
    values = column.to_numpy(float, na_value=np.nan)
    present = values[~np.isnan(values)]
    distinct = np.unique(present)
    if len(distinct) < 2:
        return "constant", values * np.nan
    if len(distinct) == 2:
        low, high = distinct
        return f"{high:g} against {low:g}", (values - low) / (high - low)
    lower, median, upper = np.quantile(present, [0.25, 0.5, 0.75])
    step = upper - lower or np.median(np.abs(present[present != median] - median))
    values = np.clip(values, *fence(np.sort(present), lower - 3 * step, upper + 3 * step))
    graded = len(distinct) <= FEW_VALUES and np.median(np.diff(distinct)) == 1
    step = 1 if graded else float(f"{step:.3g}")
    return f"per {step:g} more", (values - min(median, distinct[-2])) / step
