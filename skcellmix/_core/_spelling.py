"""Numbers, gaps and categories as people and spreadsheets write them."""

import re
import unicodedata
from contextlib import suppress

import numpy as np
import pandas as pd
from numpy.typing import NDArray

_MISSING = re.compile(
    r"|\?|na|n/a|nan|nat|null|<na>|#(?:n/a|div/0!|value!|num!|null!|ref!|name\?|spill!|calc!)"
    # The words of TCGA and cBioPortal. In brackets, they are never a result.
    r"|\[(?:not [a-z ]+|pending|unknown|discrepancy|completed|redacted)\]",
    re.IGNORECASE,
)
# The gaps of the GDC, Stata and REDCap. They count only in cohorts, since UNK is also a gene.
_NOT_RECORDED = re.compile(r"'?--|\.[a-z]|UNK|NASK|ASKU|NAVU")
# Missing among numbers, but a result of their own among words.
_NO_NUMBER = re.compile(
    r"[-.\u2013\u2014]+|unknown|unk|missing|pending|n\.a\.?|n\.?k\.?|ni|nav|msk"
    r"|not (?:available|applicable|done|known|measured|recorded|reported)",
    re.IGNORECASE,
)
# Full-width and non-breaking forms. Unicode's own folding would make 10² into 102.
_WIDE = str.maketrans("\uff0e\uff0d\u2212\xa0\u202f", ".--  ")
_NUMBER = {
    mark: re.compile(
        rf"[-+]?(?:[1-9]\d{{0,2}}(?:[{group}]\d{{3}})+(?:[{mark}]\d*)?"
        rf"|\d+(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[-+]?\d+)?",
        re.IGNORECASE,
    )
    for mark, group in [(".", ","), (",", ".")]
}
_NOT_PLAIN = {mark: re.compile(rf"[^-+0-9eE{mark}]") for mark in ".,"}
_SPACED = re.compile(r"[-+]?\d{1,3}(?:[ '\u2019]\d{3})+(?:[.,]\d*)?")
# Aa, A/a or AaBb, where the case of a letter is the allele.
_GENOTYPE = re.compile(r"(?:([a-z])[/|]?\1 ?)+", re.IGNORECASE)


def to_number(cell: str, mark: str = ".") -> float | None:
    """Return the value of `cell`, given the decimal mark, or None if it is text."""
    cell = cell.strip().translate(_WIDE)
    if _SPACED.fullmatch(cell):
        cell = re.sub(r"[ '\u2019]", "", cell)
    if not _NUMBER[mark].fullmatch(cell):
        return None
    return float(cell.replace("," if mark == "." else ".", "").replace(mark, "."))


def is_number(cell: str) -> bool:
    """Say whether `cell` is a number with either decimal mark."""
    return any(to_number(cell, mark) is not None for mark in ".,")


def is_missing(cell: str) -> bool:
    """Say whether `cell` stands for a gap in any kind of column."""
    return bool(_MISSING.fullmatch(cell.strip()))


def to_numbers(cells: list[str], mark: str = ".") -> NDArray:
    """Apply `to_number` to many cells, with NaN for text."""
    if not _NOT_PLAIN[mark].search("".join(cells)):
        with suppress(ValueError):
            return np.array([cell.replace(mark, ".") for cell in cells], dtype=float)
    return np.array([to_number(cell, mark) for cell in cells], dtype=float)


def cell_text(cell: object) -> str | None:
    """Return a cohort's cell as trimmed text, or None for every spelling of a gap."""
    text = str(cell).strip()
    return None if is_missing(text) or _NOT_RECORDED.fullmatch(text) else text


def as_text(column: pd.Series) -> pd.Series:
    """Apply `cell_text` to a column's distinct values, with NaN for the gaps."""
    codes, distinct = pd.factorize(column)
    text = np.array([*(cell_text(cell) or np.nan for cell in distinct), np.nan], object)
    return pd.Series(text[codes], column.index, object, column.name)


def split_numbers(text: pd.Series, mark: str = ".") -> tuple[pd.Series, pd.Series]:
    """Return the numbers in a column from `as_text`, and the cells that are words.

    Dashes, "unknown" and their like are neither: among numbers they are gaps.
    """
    codes, distinct = pd.factorize(text)
    numbers = np.append(to_numbers(distinct.tolist(), mark), np.nan)
    others = np.flatnonzero(np.isnan(numbers[:-1]))
    words = [code for code in others if not _NO_NUMBER.fullmatch(distinct[code])]
    return pd.Series(numbers[codes], text.index, name=text.name), text[np.isin(codes, words)]


def reads_two_ways(numbers: pd.Series, words: pd.Series) -> bool:
    """Say whether a column of both could be numbers, with a "<5" or a code for a gap in it.

    The other kind is plainly categories, such as the grades 1, 2 and 3a.
    """
    if numbers.nunique() <= 5 and numbers.dropna().isin(range(11)).all():
        return numbers.count() > len(words) and not words.str.contains(r"\d").any()
    return bool(numbers.count() > len(words) or numbers.nunique() > 5)


def category_key(cell: object) -> str:
    """Return what all spellings of a category share: ``Yes`` and ``yes``, 1 and 1.0."""
    folded = " ".join(unicodedata.normalize("NFKC", str(cell)).casefold().split())
    return re.sub(r"(?<=^\d)\.0*$|(?<=\d\d)\.0+$|(?<=.)\.$", "", folded)


def unify_spelling(text: pd.Series) -> pd.Series:
    """Write each category of a column from `as_text` in the commonest of its spellings."""
    counts = text.value_counts().to_dict()
    if any(_GENOTYPE.fullmatch(cell) and not (cell.isupper() or cell.islower()) for cell in counts):
        return text
    ordered = sorted(counts, key=lambda cell: (counts[cell], cell.istitle(), cell))
    spelling = {category_key(cell): cell for cell in ordered}
    return text.map({cell: spelling[category_key(cell)] for cell in counts})
