"""Have pandas parse the body of a table. Every reader goes through here."""

from collections.abc import Iterable, Iterator
from os import PathLike
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from .._core._errors import InputError, listing
from .._core._tasks import progress
from ._dialect import filled, find_decimal, is_comment, lead, length
from ._head import TableHead, clean_name
from ._text import quoted

# pandas is fastest while a chunk stays in the cache, but pays for each column of each chunk.
CHUNK_CELLS, CHUNK_ROWS = 2**19, 512


class TableFile(TableHead):
    """A whole table. Empty rows, comment rows and trailing separators are passed over."""

    def text(self) -> pd.DataFrame:
        """Return the body as trimmed text, by line number and position of the column."""
        chunks = list(map(_trimmed, self.chunks(range(len(self.header)))))
        if not chunks:
            self._refuse("no row holds anything")
        body = pd.concat(chunks)
        # pandas fills up a short row, so only its own line can tell it from a gap.
        if (body.iloc[:, -1] == "").any():
            self.check_widths()
        return body

    def chunks(self, text: Iterable[int], decimal: str = ".") -> Iterator[pd.DataFrame]:
        """Yield the body by line number. Columns that are not `text` may come as numbers."""
        first, width = self._lead, len(self.header)
        as_text = {first, *(first + position for position in text)}
        # pandas cuts a long row short if it opens a chunk, so one column more stands guard.
        spare = [*range(first), *range(first + width, max(self._widest, first + width) + 1)]
        with self._open() as file:
            for _ in range(self.rows[0].line - 1):
                file.readline()
            try:
                reader = pd.read_csv(
                    file,
                    sep=self.sep,
                    decimal=decimal,
                    names=range(len(spare) + width),
                    converters=dict.fromkeys(as_text, str),
                    na_values={i: [""] for i in range(len(spare) + width) if i not in as_text},
                    keep_default_na=False,
                    skipinitialspace=True,
                    skip_blank_lines=False,
                    chunksize=max(CHUNK_CELLS // width, CHUNK_ROWS),
                    low_memory=False,
                    engine="c",
                )
                for chunk in progress(reader, f"Reading {self.path.name}"):
                    if not isinstance(chunk.index, pd.RangeIndex):
                        self._refuse("a row is longer than the header")
                    chunk.index += self.rows[0].line
                    if len(chunk := self._tidy(chunk, spare)):
                        yield chunk
            except pd.errors.ParserError as error:
                self._refuse(quoted(error))

    def decimal_mark(self, chunks: Iterable[pd.DataFrame]) -> str:
        """Return the stated mark, or the one that these chunks of text show."""
        doubtful = None
        for chunk in () if self.decimal else chunks:
            cells = chunk.to_numpy()
            self.decimal, cell = find_decimal(cells.T.tolist(), self.sep)
            if self.decimal:
                break
            doubtful = doubtful or (cell and (chunk.index[(cells == cell).any(axis=1)][0], cell))
        if doubtful and not self.decimal:
            raise InputError(
                f"{self.path}, line {doubtful[0]}: {doubtful[1]!r} could hold a decimal mark or "
                "a thousands separator, and no other number tells. If the file's decimal mark is a "
                "point, use `decimal='.'`. If it is a comma, use `decimal=','`.",
                "decimal",
            )
        return self.decimal or "."

    def check_widths(self) -> None:
        """Name the first row of the body that does not have the header's cells."""
        width = self._lead + len(self.header)
        with self._open() as file:
            for line, cells in self._parse(iter(file.readline, "")):
                aside = line < self.rows[0].line or cells[0] == self.layout.ending
                if aside or is_comment(cells, width):
                    continue
                if len(cells) < width or length(cells) > width or lead(cells) < self._lead:
                    raise InputError(
                        f"{self.path}, line {line} (starting {listing(cells[:2])}): it has "
                        f"{min(len(cells), max(length(cells), width))} cells and the "
                        f"header {width}. The file may be cut short, or have a note, an "
                        "unnamed column or a stray separator there; mend that line."
                    )

    def _tidy(self, chunk: pd.DataFrame, spare: list[int]) -> pd.DataFrame:
        """Drop empty rows, comments and the spare columns, which must be empty."""
        names = chunk[self._lead].tolist()
        idle = [
            position
            for position, name in enumerate(names)
            if name[:1] in "#\t\xa0" and _is_idle(chunk.iloc[position], len(self.header))
        ]
        chunk = chunk.drop(chunk.index[idle]) if idle else chunk
        for column in spare:
            extra = chunk.pop(column).dropna()
            if filled(list(map(str, extra))):
                self.check_widths()
        chunk.columns = pd.RangeIndex(chunk.shape[1])
        return chunk

    def _refuse(self, cause: str) -> NoReturn:
        self.check_widths()
        raise InputError(
            f"{self.path} cannot be parsed ({cause}). Look for a quote that is not "
            "closed, or a line with more separators than the others."
        )


def read_text(path: str | PathLike[str], **options: Any) -> pd.DataFrame:
    """Read a small table as text, by line number. `options` are those of `TableHead`."""
    table = TableFile(path, **options)
    return table.text().set_axis(table.header, axis=1)


def _trimmed(chunk: pd.DataFrame) -> pd.DataFrame:
    """Clean each distinct text once. Equal cells then share it, which spares most memory."""
    codes, texts = pd.factorize(chunk.to_numpy(dtype=object).ravel())
    cleaned = np.array(list(map(clean_name, texts)), dtype=object)
    return pd.DataFrame(cleaned[codes].reshape(chunk.shape), chunk.index, dtype=object)


def _is_idle(row: pd.Series, width: int) -> bool:
    cells = [cell for cell in map(str, row.dropna()) if cell.strip()]
    return not cells or is_comment(cells, width)
