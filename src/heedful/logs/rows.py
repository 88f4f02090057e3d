"""The records of a JSON, JSON Lines, CSV or Parquet file, one at a time."""

import codecs
import csv
import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from heedful.errors import HeedfulError
from heedful.files import sniff_encoding

MAX_RECORD_CHARACTERS = 100_000_000
MAX_DEPTH = 100

_CHUNK = 1 << 20
_BLANK = re.compile(r"[\s\ufeff]*")
_DECODER = json.JSONDecoder()
_FORMATS = "heedful reads JSON, JSON Lines, CSV and TSV, gzipped or not, and Parquet."

Row = tuple[str, Any]


def read_rows(path: str | Path) -> Iterator[Row]:
    """Each record with its place, such as `log.jsonl, line 3`. A file with no record is an error.

    The records of JSON are the items of a file that is one array, or else each top-level value. Those of a table are
    dictionaries of text, keyed by its header. A table is known by its name, and every other format by its content.
    """
    empty = True
    try:
        for row in _rows(Path(path)):
            empty = False
            yield row
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise HeedfulError(f"{path}: this gzip file is cut off or damaged ({error}). Copy it again.") from error
    except OSError as error:
        raise HeedfulError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    if empty:
        raise HeedfulError(f"{path} is empty: it holds no records. Check that it is the right file.")


def unpack(value: Any) -> Any:
    """The list or object in a cell that holds it as JSON text. Any other value is returned as it is."""
    if isinstance(value, str) and value.lstrip()[:1] in ("[", "{"):
        try:
            inner = json.loads(value)
        except (ValueError, RecursionError):
            return value
        return value if _too_deep(inner) else inner
    return value


def _rows(path: Path) -> Iterator[Row]:
    with path.open("rb") as file:
        magic = file.peek(4)[:4]
        if magic == b"PAR1":
            yield from _parquet_rows(path)
            return
        source = gzip.GzipFile(fileobj=file) if magic[:2] == b"\x1f\x8b" else file
        chunks = _decoded(path, iter(partial(source.read, _CHUNK), b""))
        is_table = path.name.lower().removesuffix(".gz").endswith((".csv", ".tsv"))
        yield from _table_rows(path, _lines(path, chunks)) if is_table else _JsonText(path, chunks).rows()


def _decoded(path: Path, blocks: Iterator[bytes]) -> Iterator[str]:
    head = next(blocks, b"")
    encoding = sniff_encoding(head)
    if encoding == "utf-8-sig" and b"\0" in head[:64]:
        raise HeedfulError(f"{path} is not a text file. {_FORMATS} Unpack or convert it.")
    decoder = codecs.getincrementaldecoder(encoding)()
    line = 1
    for block in chain([head], blocks, [b""]):
        try:
            text = decoder.decode(block, final=not block)
        except UnicodeDecodeError as error:
            line += error.object[: error.start].count(b"\n")
            problem = "this is not UTF-8 or UTF-16 text" if block else "the file is cut off inside a character"
            raise HeedfulError(f"{path}, line {line}: {problem}. Save it again as UTF-8.") from error
        line += text.count("\n")
        yield text


class _JsonText:
    """A window on JSON text that grows until it holds the next value.

    Streaming parsers refuse NaN and lone surrogates, which Python writes into logs, so this uses Python's own decoder.
    """

    def __init__(self, path: Path, chunks: Iterator[str]) -> None:
        self.path, self.chunks = path, chunks
        self.text, self.at, self.line = "", 0, 1

    def rows(self) -> Iterator[Row]:
        if self._peek() == "[" and not self._is_first_of_lines():
            yield from self._items()
        while self._peek():
            place = f"{self.path}, line {self.line}"
            yield place, self._value(place)

    def _is_first_of_lines(self) -> bool:
        try:
            end = _DECODER.raw_decode(self.text, self.at)[1]
        except (ValueError, RecursionError):
            return False
        return bool(self.text[end:].strip())

    def _items(self) -> Iterator[Row]:
        self.at += 1
        number = 0
        while self._peek() != "]":
            number += 1
            place = f"{self.path}, record {number} (line {self.line})"
            yield place, self._value(place)
            if self._peek() == ",":
                self.at += 1
            elif self._peek() != "]":
                problem = "a comma is missing" if self._peek() else "the file is cut off"
                raise HeedfulError(f"{place}: {problem} after this record. Mend the file, or copy it again.")
        self.at += 1

    def _value(self, place: str) -> Any:
        while True:
            try:
                value, end = _DECODER.raw_decode(self.text, self.at)
                # A number at the edge of the window may go on beyond it.
                if len(self.text) - end > 2 or not self._grow(place):
                    break
            except json.JSONDecodeError as error:
                at_edge = len(self.text) - error.pos < 12 or error.msg.startswith("Unterminated")
                if not (at_edge and self._grow(place)):
                    raise self._invalid(place, error) from error
            except RecursionError as error:
                raise _nesting_error(place) from error
            except ValueError as error:
                raise HeedfulError(f"{place}: a number has too many digits. Put it in quotes.") from error
        if _too_deep(value):
            raise _nesting_error(place)
        self._move(end)
        return value

    def _invalid(self, place: str, error: json.JSONDecodeError) -> HeedfulError:
        if error.msg.startswith("Unterminated") or not self.text[error.pos :].strip():
            return HeedfulError(f"{place}: the file is cut off inside this record. Remove the record, or copy again.")
        line = self.line + self.text.count("\n", self.at, error.pos)
        return HeedfulError(
            f"{place}: this is not valid JSON ({error.msg.removesuffix(' at')} at "
            f"{self.text[error.pos : error.pos + 20]!r} on line {line}). Mend or remove the record. {_FORMATS}"
        )

    def _peek(self) -> str:
        """The next character that is not blank, or nothing at the end of the file."""
        while True:
            blank = _BLANK.match(self.text, self.at)
            self._move(blank.end() if blank else self.at)
            if self.at < len(self.text) or not self._grow(str(self.path)):
                return self.text[self.at : self.at + 1]

    def _move(self, end: int) -> None:
        self.line += self.text.count("\n", self.at, end)
        self.at = end

    def _grow(self, place: str) -> bool:
        """Double the window, so that decoding a long value again and again stays linear."""
        held = len(self.text) - self.at
        if held > MAX_RECORD_CHARACTERS:
            raise _size_error(place)
        more, size = [], 0
        for chunk in self.chunks:
            more.append(chunk)
            size += len(chunk)
            if size > min(held, MAX_RECORD_CHARACTERS - held):
                break
        if size:
            self.text, self.at = "".join([self.text[self.at :], *more]), 0
        return bool(size)


def _too_deep(value: Any) -> bool:
    level = [value] if isinstance(value, (dict, list)) else []
    for _ in range(MAX_DEPTH):
        if not level:
            break
        children = chain.from_iterable(part.values() if isinstance(part, dict) else part for part in level)
        level = [child for child in children if isinstance(child, (dict, list))]
    return bool(level)


def _nesting_error(place: str) -> HeedfulError:
    return HeedfulError(f"{place}: this record is nested more than {MAX_DEPTH} levels deep. Flatten or remove it.")


def _size_error(place: str) -> HeedfulError:
    return HeedfulError(
        f"{place}: this record is longer than the limit of {MAX_RECORD_CHARACTERS:,} characters. "
        "Save the log as JSON Lines, with one episode a line."
    )


def _lines(path: Path, chunks: Iterator[str]) -> Iterator[str]:
    pending: list[str] = []
    for chunk in chunks:
        for piece in io.StringIO(chunk, newline=""):
            if pending and pending[-1].endswith(("\r", "\n")) and (pending[-1][-1], piece) != ("\r", "\n"):
                yield "".join(pending)
                pending = []
            pending.append(piece)
        if sum(map(len, pending)) > MAX_RECORD_CHARACTERS:
            raise _size_error(str(path))
    yield "".join(pending)


def _table_rows(path: Path, lines: Iterator[str]) -> Iterator[Row]:
    # Spreadsheets write empty rows as bare delimiters, and may name the delimiter on a line of its own.
    above, first = 0, next(lines)
    while first and re.fullmatch(r"[\s,;]*|sep=.\s*", first):
        above, first = above + 1, next(lines, "")
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_CHARACTERS))
    delimiters = "\t,;" if ".tsv" in path.name.lower() else ",\t;"
    reader = csv.reader(chain([first], lines), delimiter=max(delimiters, key=first.count), strict=True)
    place = f"{path}, line {above + 1}"
    try:
        header = [name.strip() for name in next(reader, [])]
        if twice := [name for name in header if name and header.count(name) > 1]:
            raise HeedfulError(f"{place}: the header names the column {twice[0]!r} twice. Rename one of them.")
        while True:
            place = f"{path}, line {above + reader.line_num + 1}"
            if (cells := next(reader, None)) is None:
                return
            if not "".join(cells).strip():
                continue
            if len(cells) < len(header) or any(cells[len(header) :]):
                raise HeedfulError(
                    f"{place}: this row has {len(cells)} cells, and the header on line {above + 1} has {len(header)}. "
                    "Start the file with its header, and quote cells that hold the delimiter."
                )
            yield place, {name: cell for name, cell in zip(header, cells, strict=False) if name}
    except csv.Error as error:
        raise HeedfulError(f"{place}: this row is cut off or badly quoted ({error}). Mend or remove it.") from error


def _parquet_rows(path: Path) -> Iterator[Row]:
    import pyarrow
    from pyarrow import parquet

    number = 0
    try:
        with parquet.ParquetFile(path, pre_buffer=False, buffer_size=_CHUNK) as file:
            for batch in file.iter_batches(batch_size=64, use_threads=False):
                for row in batch.to_pylist():
                    number += 1
                    yield f"{path}, row {number}", {name: _as_written(cell) for name, cell in row.items()}
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise HeedfulError(
            f"{path}, row {number + 1}: this Parquet file is cut off or damaged ({str(error).strip()}). Copy it again."
        ) from error


def _as_written(cell: Any) -> Any:
    """Parquet gives each object the keys of all the others in its column, as nulls. This takes them out again."""
    if isinstance(cell, dict):
        return {key: _as_written(value) for key, value in cell.items() if value is not None}
    return [_as_written(item) for item in cell] if isinstance(cell, list) else cell


def read_table(path: str | Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """A user's small file of named columns, whose names are matched in any letter case."""
    for place, row in read_rows(path):
        yield place, {str(name).strip().lower(): value for name, value in row.items()} if isinstance(row, dict) else {}
