"""Select variable genes from normalised expression."""

from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.sparsefuncs import mean_variance_axis
from sklearn.utils.validation import check_is_fitted

from ..._core._errors import warn
from ..._core._estimators import TableSelectorMixin, validate
from ..._core._parameters import check_number
from ..._core._tables import UNCHECKED, Matrix, TableLike, as_table, dense
from .._input import in_fitted_order


class VariableGeneSelector(TableSelectorMixin, BaseEstimator):
    """Keep the genes that vary most, in data that is already normalised.

    The published rule of :class:`NBResidualNormalizer`, with each value's distance from its
    gene's mean as the residual.

    Parameters
    ----------
    z : float, default=1.0
        Keep genes whose root sum of squared residuals has a z-score above this.

    Attributes
    ----------
    residual_rms_ : ndarray of shape (n_genes,)
        Root mean square of each gene's residuals.
    support_ : ndarray of shape (n_genes,)
        Which genes are kept.

    See Also
    --------
    NBResidualNormalizer : For raw counts.

    Examples
    --------
    >>> import numpy as np
    >>> from skcellmix import VariableGeneSelector
    >>> X = np.random.default_rng(0).normal(scale=[1, 1, 5, 1, 1, 5, 1], size=(50, 7))
    >>> VariableGeneSelector().fit(X).get_support(indices=True)
    array([2, 5])
    """

    _names_first = True

    def __init__(self, z: float = 1.0) -> None:
        self.z = z

    def fit(self, X: TableLike, y: object = None) -> Self:
        """Measure the spread of each gene.

        Parameters
        ----------
        X : sparse matrix, array, DataFrame or AnnData of shape (n_cells, n_genes)
            Normalised expression.
        y : None
            Ignored.

        Returns
        -------
        self
        """
        check_number("z", self.z)
        table = as_table(X, names_first=True)
        floats = {"dtype": (np.float64, np.float32), "ensure_min_samples": 2}
        values = validate(self, table, reset=True, **floats, **UNCHECKED)
        table.check_finite(values, "cell", "gene", "Impute it, or remove the gene.")
        if sparse.issparse(values):
            self.residual_rms_ = np.sqrt(mean_variance_axis(values, axis=0)[1])
        else:
            self.residual_rms_ = values.std(axis=0, dtype=np.float64)
        self.support_ = is_variable(self.residual_rms_, self.z, "z")
        return self

    def transform(self, X: TableLike) -> Matrix:
        """Keep the variable genes.

        Parameters
        ----------
        X : sparse matrix, array, DataFrame or AnnData with n_cells rows
            Named genes may come in any order. Those that are missing count as 0, and a
            warning counts them.

        Returns
        -------
        array or sparse matrix of shape (n_cells, n_variable)
            Sparse only for a bare sparse matrix, since names need a dense table.
        """
        check_is_fitted(self)
        table, _ = in_fitted_order(self, as_table(X, names_first=True), self.support_)
        kept = validate(self, table, reset=False, accept_sparse="csr")[:, self.support_]
        return self._output(dense(kept) if table.has_column_names else kept, X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def is_variable(spread: NDArray, z: float, parameter: str) -> NDArray:
    """Flag the genes whose spread has a z-score above `z`, or else the widest one."""
    deviation = spread.std(ddof=1) if len(spread) > 1 else 0.0
    variable = spread - spread.mean() > z * deviation
    if not variable.any():
        warn(
            f"No gene has a z-score above {z:g}, so only the most variable is kept. "
            f"Lower the threshold with `{parameter}=NUMBER`.",
            parameter,
        )
        variable[spread.argmax()] = True
    return variable
