"""The mark of a built signature. It is the name of the index: in a file, the corner cell."""

import re

import pandas as pd

from .._core._errors import InputError

VERSION = 1
_MARK = re.compile(r"skcellmix[-.]signature[-.]v(\d+)([-.]reads)?")


def make_mark(from_reads: bool) -> str:
    """Return the mark. A signature made from read counts carries gene length, as they do."""
    return f"skcellmix-signature-v{VERSION}" + "-reads" * from_reads


def is_built(signature: pd.DataFrame) -> bool:
    """Say whether :class:`SignatureBuilder` made this table."""
    mark = _MARK.search(str(signature.index.name))
    if mark and int(mark[1]) > VERSION:
        raise InputError(
            f"The signature has format {mark[1]}, from a later skcellmix. Upgrade, or build "
            "the signature again."
        )
    return bool(mark)


def is_from_reads(signature: pd.DataFrame) -> bool:
    """Say whether a built signature was made from read counts."""
    mark = _MARK.search(str(signature.index.name))
    return bool(mark and mark[2])
