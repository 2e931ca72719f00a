"""Check labelled expression tables, and match their genes. Rows are genes."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..._core._errors import InputError, holding_warnings, listing, warn_of_loss
from ._sources import FilePath, load, read_pairs

GeneMap: TypeAlias = FilePath | Mapping[str, str] | pd.Series | None

# Begins the name of a built signature's anchor genes.
ANCHOR = "anchor:"
_ENSEMBL = r"ENS[A-Z]*G\d+"
_VERSIONED = re.compile(rf"^({_ENSEMBL})\.\d+$")
_MONTHS = "jan|feb|mar|apr|sep|sept|oct|nov|dec"
_DATE = re.compile(
    rf"\d{{1,2}}[-. ]+(?:{_MONTHS})(?:-\d{{2,4}})?|(?:{_MONTHS})-\d\d"
    r"|\d{4}-\d\d-\d\d(?: 00:00:00)?|\d{1,2}[/.]\d{1,2}[/.]\d{2,4}",
    re.IGNORECASE,
)


def check_table(table: pd.DataFrame, role: str, column: str) -> pd.DataFrame:
    """Return `table` as floats, or name the first gene and column that is not one."""
    if table.empty:
        raise InputError(f"The {role} table is empty; got shape {table.shape}.")
    try:
        values = table.to_numpy(dtype=float, na_value=np.nan)
    except (TypeError, ValueError):
        values = table.apply(pd.to_numeric, errors="coerce").to_numpy(dtype=float)
    if not np.isfinite(values).all():
        rows, columns = np.nonzero(~np.isfinite(values))
        raise InputError(
            f"Gene {listing(table.index[rows[:1]])} in {column} "
            f"{listing(table.columns[columns[:1]])} of the {role} table is "
            f"{listing([table.iat[rows[0], columns[0]]])} ({len(rows):,} such in all). "
            "Values must be numbers, not empty, NaN or inf: correct it or remove the "
            "gene, and keep gene names in the index."
        )
    return pd.DataFrame(values, table.index, table.columns, copy=False)


def refuse_negative(
    table: pd.DataFrame, role: str, remedy: str = "", parameter: str | None = None
) -> None:
    """Name the first negative value of a table."""
    if table.to_numpy().min() < 0:
        gene, column = np.argwhere(table.to_numpy() < 0)[0]
        raise InputError(
            f"Negative values in data: gene {listing([table.index[gene]])} is "
            f"{table.iat[gene, column]:g} in {listing([table.columns[column]])} of the "
            f"{role} table. Z-scored or batch-corrected data cannot be deconvolved; "
            f"give expression such as TPM.{remedy}",
            parameter,
        )


def id_type(genes: pd.Index) -> str:
    """Say what kind of identifier most of `genes` are."""
    names = genes[:: len(genes) // 100 + 1].astype(str).str.strip()
    if names.str.match(_ENSEMBL).mean() > 0.5:
        return "Ensembl ids"
    return "numbers" if names.str.fullmatch(r"\d+").mean() > 0.5 else "symbols"


class Naming(NamedTuple):
    """How genes' names become keys: rows with one key are one gene.

    Surrounding spaces and Ensembl versions are ignored, and so is letter case where that
    leaves one candidate on each side. Rows named like dates get no key.
    """

    known: pd.Index
    """The signature's keys."""
    gene_map: GeneMap
    aliases: Mapping[str, str]

    def keys(self, genes: pd.Index) -> pd.Index:
        """Return the key of each of the samples' `genes`."""
        genes = genes.map(lambda gene: self.aliases.get(gene, gene)) if self.aliases else genes
        return respell(_keys(genes, self.gene_map, "mixtures"), self.known)


def match(
    signature: pd.DataFrame,
    mixtures: pd.DataFrame,
    gene_map: GeneMap,
    in_file: Mapping[str, Mapping],
    remedy: str = ", or give a table of each id and its other kind: `gene_map=FILE`",
) -> tuple[Naming, pd.Index, pd.Index]:
    """Return a naming, the keys of the samples' rows, and the keys that both have, sorted.

    The second column of names in the samples' file is used if it matches better.
    """
    gene_map = load(gene_map, read_pairs)
    naming = Naming(_keys(signature.index, gene_map, "signature"), gene_map, {})
    known = naming.known.dropna().unique()
    if aliases := in_file.get("gene_aliases"):
        with holding_warnings():
            namings = naming, naming._replace(aliases=aliases)
            naming = max(namings, key=lambda n: known.isin(n.keys(mixtures.index)).sum())
    keys = naming.keys(mixtures.index)
    shared = known[known.isin(keys)].sort_values()
    _check_overlap(signature, mixtures, len(shared), remedy)
    return naming, keys, shared


def merge_repeats(values: NDArray, keys: pd.Index, wanted: pd.Index) -> NDArray:
    """Make one row of each `wanted` key, from the largest value in each column.

    Unlike a sum or a mean, the maximum is unharmed by a row that was pasted twice or
    by an empty twin, and is the same before and after taking logarithms.
    """
    places = wanted.get_indexer(keys)
    rows = np.flatnonzero(places >= 0)
    rows = rows[np.argsort(places[rows], kind="stable")]
    if len(rows) == len(wanted):
        return values[rows]
    return np.maximum.reduceat(values[rows], np.unique(places[rows], return_index=True)[1])


def _check_overlap(signature: pd.DataFrame, mixtures: pd.DataFrame, n: int, remedy: str) -> None:
    """Explain why two tables have only `n` genes in common, if that is too few."""
    if n >= min(len(signature), len(mixtures), max(signature.shape[1], 2)):
        return
    turned = {"mixtures": (mixtures, signature), "signature": (signature, mixtures)}
    for role, (table, other) in turned.items():
        if _upper(table.columns).isin(_upper(other.index)).sum() > max(n, 1):
            raise InputError(f"The {role} table is the wrong way round. Transpose it.")
    if _upper(signature.columns).isin(_upper(mixtures.columns)).mean() > 0.5:
        raise InputError("Both tables are the wrong way round. Transpose them.")
    raise InputError(
        f"The signature and the mixtures share {n} genes. The signature has "
        f"{id_type(signature.index)} ({listing(signature.index, 3)}) and the mixtures "
        f"have {id_type(mixtures.index)} ({listing(mixtures.index, 3)}). Use one kind "
        f"of id in both{remedy}.",
        "gene_map" if remedy else None,
    )


def _upper(names: pd.Index) -> pd.Index:
    return names.astype(str).str.strip().str.upper()


def _tidy(names: pd.Index) -> list[str]:
    # str() keeps a gene called "nan" a string in every version of pandas.
    texts = [str(name).strip().removeprefix(ANCHOR) for name in names.tolist()]
    return [_VERSIONED.sub(r"\1", text) if text[:3] == "ENS" else text for text in texts]


def _keys(genes: pd.Index, gene_map: GeneMap, role: str) -> pd.Index:
    keys = _tidy(genes)
    if gene_map is not None:
        if not isinstance(gene_map, Mapping | pd.Series):
            text = f"The map must be a path, a dict or a Series; got {gene_map!r}."
            raise InputError(text, "gene_map")
        pairs = pd.Series(gene_map).dropna()
        renamed = dict(zip(_tidy(pairs.index), _tidy(pd.Index(pairs)), strict=True))
        keys = [renamed.get(key, key) for key in keys]
    if dates := [key for key in keys if not key.isalnum() and _DATE.fullmatch(key)]:
        warn_of_loss(
            f"Gene names in the {role} table look like dates and are left out: {listing(dates)}. "
            "A spreadsheet does this to symbols such as SEPT2 and MARCH1; restore them from the "
            "original file."
        )
        return pd.Index([None if key in dates else key for key in keys], dtype=object)
    return pd.Index(keys, dtype=object)


def respell(keys: pd.Index, known: pd.Index) -> pd.Index:
    """Spell `keys` as in `known`, where only letter case differs and one pair is meant."""
    lacking = known.dropna()[~known.dropna().isin(keys)]
    spelling, ours = _unambiguous(set(lacking)), set(known)
    names = keys.dropna().tolist() if spelling else []
    unmatched = _unambiguous({name for name in names if name.upper() in spelling} - ours)
    respelled = {name: spelling[upper] for upper, name in unmatched.items()}
    return pd.Index([respelled.get(key, key) for key in keys], dtype=object) if respelled else keys


def _unambiguous(names: set[str]) -> dict[str, str]:
    times = Counter(name.upper() for name in names)
    return {name.upper(): name for name in names if times[name.upper()] == 1}
