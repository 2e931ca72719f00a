"""The classes of errors and warnings, for ``except`` and for warning filters."""

from ._core._errors import DataLossWarning, InputError, RemarkWarning, SkcellmixWarning

__all__ = ["DataLossWarning", "InputError", "RemarkWarning", "SkcellmixWarning"]
