"""Read a cohort's outcome, and find the event among its classes."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import assert_all_finite
from sklearn.utils.multiclass import type_of_target

from ..._core._alignment import align_labels
from ..._core._columns import is_coded
from ..._core._errors import InputError, listing
from ..._core._parameters import find_name
from ..._core._spelling import as_text, category_key, unify_spelling
from ..._core._tables import Table


def read_outcome(y: ArrayLike, table: Table, missing: tuple[str, ...]) -> pd.Series:
    """Return the outcome with its gaps. Words are read as the reader of files reads them."""
    labels = pd.Series(align_labels(y, table, "The outcome", complete=False)).infer_objects()
    # Of two values neither is a gap, whatever the features' codes are.
    blank = as_text(labels).isna() | (is_coded(labels, missing) & (labels.nunique() > 2))
    known = labels[~blank].infer_objects()
    if known.dtype.kind not in "biuf":
        declared = getattr(y, "dtype", None) == "category"
        known = as_text(known) if declared else unify_spelling(as_text(known))
    # A gap makes floats of whole numbers.
    is_whole = blank.any() and known.dtype.kind == "f" and not (known % 1).any()
    return known.astype(int) if is_whole else known


def encode_outcome(y: NDArray) -> tuple[NDArray, NDArray]:
    """Return the classes, at least two, and each row's position among them."""
    assert_all_finite(y, input_name="y")
    if (kind := type_of_target(y, input_name="y")) not in ("binary", "multiclass"):
        raise InputError(
            f"Unknown label type: {kind}. The outcome must be classes, as words or whole "
            "numbers, such as 1 for the event and 0 for none."
        )
    classes, codes = np.unique(y, return_inverse=True)
    if len(classes) < 2:
        raise InputError(
            f"The outcome has one class, {listing(classes)}. Give patients of at least two."
        )
    return classes, codes


def find_event(classes: NDArray, pos_label: object) -> int:
    """Return the position of the event among the classes, never by guessing."""
    labels = classes.tolist()
    keys = [category_key(label) for label in labels]
    if pos_label is None and (labels == [0, 1] or keys == ["0", "1"]):
        return 1
    if pos_label is None and sorted(keys) == ["false", "true"]:
        return keys.index("true")
    if pos_label is None:
        choices = " or ".join(f"`pos_label={label!r}`" for label in labels[:5])
        text = f"The outcome is coded {listing(labels)}, so it is unclear which is the event."
        raise InputError(f"{text} Give {choices}.", "pos_label")
    return find_class(classes, pos_label, "pos_label")


def find_class(classes: NDArray, label: object, parameter: str) -> int:
    """Return the position of the class that a parameter names, however it is spelt."""
    labels = classes.tolist()
    keys = [category_key(known) for known in labels]
    if keys.count(key := category_key(label)) == 1:
        return keys.index(key)
    return labels.index(find_name(label, labels, "outcome", parameter))
