"""Open files, so that whatever stops their reading names them."""

import gzip
import io
import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from .._core._errors import InputError, MissingFileError

LONGEST_LINE = 2**26


def check_file(path: Path) -> None:
    """Require a file that is there and holds something."""
    if not path.exists():
        raise MissingFileError(f"{path} does not exist. Check the path.")
    if not path.is_file():
        kind = "a folder" if path.is_dir() else "not an ordinary file"
        raise InputError(f"{path} is {kind}. Give the path of the table itself.")
    if not path.stat().st_size:
        raise InputError(f"{path} is empty. Export or download it again.")


def check_size(path: Path, size: int, limit: int) -> None:
    """Refuse a file whose contents pass `limit` bytes."""
    if size > limit:
        raise InputError(
            f"{path} holds more than {limit // 2**20:,} MiB uncompressed, the limit for "
            "its format. Split it, or store single cells as .h5ad."
        )


def quoted(error: Exception) -> str:
    """Put a library's error on one line."""
    return " ".join(str(error).split())


@contextmanager
def naming(path: Path, kind: str) -> Iterator[None]:
    """Turn a library's failure to read a file of this `kind` into an error that names it."""
    try:
        yield
    except InputError:
        raise
    except (ValueError, EOFError, OSError, KeyError, TypeError, zlib.error) as error:
        raise InputError(
            f"{path} is cut short or is not {kind} ({quoted(error)}). Copy or save it again."
        ) from error


@contextmanager
def open_text(path: Path, encoding: str | None, limit: int) -> Iterator[TextIO]:
    """Open text of at most `limit` bytes. Whatever stops its reading names the file."""
    check_size(path, path.stat().st_size, limit)
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            yield _CheckedText(file, encoding or json.detect_encoding(file.peek(4)), path, limit)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(
            f"{path} is cut short or is not gzip ({quoted(error)}). Download it again."
        ) from error
    except UnicodeError as error:
        raise InputError(
            f"{path} is not text in {encoding or 'UTF-8 or UTF-16'}. Save it as CSV UTF-8 "
            "or .xlsx. Or, if Windows saved it, use `encoding='cp1252'` for a Western language, "
            "`encoding='gb18030'` for Chinese, or else `encoding=NAME`. A gzipped file must end "
            "in .gz."
        ) from error


class _CheckedText(io.TextIOWrapper):
    """How much a gzipped file holds shows only while it is read."""

    def __init__(self, file: Any, encoding: str, path: Path, limit: int) -> None:
        super().__init__(file, encoding)
        self.file, self.path, self.limit = file, path, limit

    def read(self, size: int | None = -1) -> str:
        return self._checked(super().read(size))

    def readline(self, size: int = LONGEST_LINE) -> str:  # type: ignore[override]
        return self._checked(super().readline(size)).removeprefix("\ufeff")

    def _checked(self, text: str) -> str:
        check_size(self.path, self.file.tell(), self.limit)
        if "\0" in text:
            raise InputError(f"{self.path} is not text. Save the table as CSV UTF-8 or .xlsx.")
        return text
