"""Public tables of cell profiles and of gene lengths, which are downloaded once and kept."""

import os
import re
from functools import cache, lru_cache
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple, TypeGuard

import pandas as pd

from .._core._errors import InputError, MissingFileError
from .._core._parameters import find_name, import_extra

HOST = "https://raw.githubusercontent.com"
CREDIT = (
    "NanoString's CellProfileLibrary (CC BY 4.0): Danaher et al. 2022, Nature Communications 13:385"
)
_NAME = re.compile(r"(?i)(?:human|mouse)(?:/[\w -]+)?")


class Profiles(NamedTuple):
    """One file of the library."""

    name: str
    values: pd.DataFrame
    """Genes × cell types."""
    groups: dict[str, str]
    """Each type's group."""
    study: str


@cache
def catalogue() -> pd.DataFrame:
    """Return each table's address and checksum. A species alone names its gene lengths."""
    with files(__package__).joinpath("library.tsv").open(encoding="utf-8") as file:
        return pd.read_csv(file, sep="\t", index_col="name", dtype=str, na_filter=False)


def reference_names() -> pd.Index:
    """Return the names of the tables of profiles."""
    return catalogue().index[catalogue()["types"] != ""]


def names_a_table(source: object) -> TypeGuard[str | os.PathLike[str]]:
    """Tell a name such as ``human/blood`` from a path. A file of that name comes first."""
    if not isinstance(source, str | os.PathLike):
        return False
    return bool(_NAME.fullmatch(Path(source).as_posix())) and not Path(source).is_file()


def place_of(name: str) -> Path:
    """Return where a table is kept."""
    home = os.environ.get("SKCELLMIX_HOME") or import_extra("pooch").os_cache("skcellmix")
    return Path(home).expanduser() / catalogue().loc[name, "path"]


def fetch_profiles(name: str | os.PathLike[str], download: bool = True) -> Profiles:
    """Return a table of profiles, by its name."""
    name = find_name(Path(name).as_posix(), reference_names(), "ready reference")
    stored = _read(name, download)
    values = _labelled(stored["profile_matrix"])
    groups = {str(t): str(group) for group, types in stored["cellGroups"].items() for t in types}
    study = " ".join(map(str, stored["metadata"].filter(like="Citation").to_numpy().ravel()))
    study = " ".join(study.split()) or catalogue().loc[name, "study"]
    return Profiles(name, values, {t: groups.get(t, t) for t in values}, study)


def fetch_lengths(species: str | os.PathLike[str]) -> pd.Series:
    """Return a species' gene lengths, by symbol."""
    known = catalogue().index.difference(reference_names())
    (lengths,) = _read(find_name(str(species), known, "table of lengths", "gene_lengths")).values()
    return _labelled(lengths)


def _labelled(values: Any) -> Any:
    """Return an R matrix, vector or data frame as pandas has it, with plain names."""
    values = values.to_pandas() if hasattr(values, "to_pandas") else values
    for axis, names in enumerate(values.axes):
        values = values.set_axis(pd.Index(list(map(str, names))), axis=axis)
    return values.astype(float)


def _read(name: str, download: bool = True) -> dict[str, Any]:
    pooch, entry = import_extra("pooch"), catalogue().loc[name]
    path, address = place_of(name), "/".join([HOST, *entry[["repository", "commit", "path"]]])
    by_hand = f"Download {address} on any machine, and put it in the folder {path.parent}."
    if not (path.exists() or download):
        text = f"{name!r} has not been downloaded. Give `download_if_missing=True`."
        raise MissingFileError(f"{text} Or do that by hand: {by_hand}")
    if not path.exists():
        try:
            pooch.retrieve(address, entry["sha256"], path.name, path.parent)
        except OSError as error:
            cause = error.strerror or type(error).__name__
            raise InputError(f"{name!r} could not be downloaded ({cause}). {by_hand}") from error
        except ValueError as error:
            text = f"What came from {address} is not the file that skcellmix knows, and is refused."
            raise InputError(f"{text} A proxy or a login page may be in the way.") from error
    if pooch.file_hash(str(path)) != entry["sha256"]:
        text = f"{path} is not the file that skcellmix knows: its SHA-256 differs."
        raise InputError(f"{text} Delete it, and it is downloaded again.")
    return _parse(path, entry["sha256"])


@lru_cache(4)
def _parse(path: Path, checksum: str) -> dict[str, Any]:
    """Read an R file. The `checksum` only keys the cache, so that a new file is read anew."""
    return import_extra("rdata").read_rda(path)
