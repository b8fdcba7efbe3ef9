"""Refuse formats that fastclf does not read, by name and with a remedy, where they would otherwise be misread."""

import codecs
import re
from collections.abc import Callable
from contextlib import suppress

from fastclf.errors import DataError

_CONVERT_ADVICE = "save it as Parquet or CSV, or pass the result to fastclf in Python."

_BINARY_FORMATS = {
    b"ORC\n": ("an ORC file", "pandas.read_orc"),
    b"Obj\x01": ("an Avro file", "polars.read_avro"),
    b"SQLite format 3\0": ("an SQLite database", "pandas.read_sql"),
    b"\x89HDF": ("an HDF5 file", "pandas.read_hdf"),
    b"<stata_dta>": ("a Stata file", "pandas.read_stata"),
    b"$FL2@(#)": ("an SPSS file", "pandas.read_spss"),
}
"""By its first bytes, each format's description and a function that reads it."""

_ARFF = re.compile(rb"(?i)(?:[ \t]*(?:%.*)?\r?\n)*+[ \t]*@relation\s")
_LIBSVM = re.compile(
    rb"(?:[ \t]*(?:#.*)?\r?\n)*+[-+0-9.,eE]+(?:[ \t]+qid:\d+)?(?:[ \t]+\d+:[-+0-9.eE]+)+[ \t]*(?:#|\r?\n|$)"
)

_TABLE_FORMATS = {
    "_delta_log": ("a Delta Lake", "polars.scan_delta"),
    "metadata/*.metadata.json": ("an Iceberg", "polars.scan_iceberg"),
    ".hoodie": ("a Hudi", "Spark"),
}
"""By a pattern that matches its log, each table format's description and a tool that reads it."""


def refuse_other_binary_format(start: bytes, file: str) -> None:
    """Raise an error if a file's first bytes are those of a known binary format that fastclf does not read."""
    for magic_bytes, (format, reader) in _BINARY_FORMATS.items():
        if start.startswith(magic_bytes):
            raise DataError(f"this is {format}. Read it with {reader}, and {_CONVERT_ADVICE}", place=file)


def is_binary(start: bytes) -> bool:
    """Tell whether a file's first bytes cannot be text in any encoding. This only chooses the wording of an error.

    Text has no NUL bytes unless it is UTF-16 or UTF-32, in which it then decodes to some separators and no NULs.
    """
    if b"\0" not in start or start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)):
        return False
    for encoding in ("utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"):
        with suppress(UnicodeError):
            text = codecs.getincrementaldecoder(encoding)().decode(start)  # the last character may be incomplete
            if "\0" not in text and re.search(r"[\r\n\t ,;|]", text):
                return False
    return True


def refuse_other_text_format(start: bytes, file: str) -> None:
    """Raise an error if a file starts like ARFF or LIBSVM, which would be misread as delimited text."""
    if _ARFF.match(start):
        raise DataError(f"this is an ARFF file. Read it with scipy.io.arff.loadarff, and {_CONVERT_ADVICE}", place=file)
    if _LIBSVM.match(start):
        problem = "this is a LIBSVM file. Read it with sklearn.datasets.load_svmlight_file"
        raise DataError(f"{problem}, and pass the sparse matrix to fastclf in Python.", place=file)


def refuse_table_format(folder: str, has_match: Callable[[str], bool]) -> None:
    """Raise an error if a folder is a Delta Lake, Iceberg or Hudi table.

    Only its log says which data files are current, and the others hold deleted rows. `has_match` tells whether a
    pattern matches anything in the folder.
    """
    for pattern, (format, reader) in _TABLE_FORMATS.items():
        if has_match(pattern):
            problem = f"this is {format} table, whose data files may hold deleted or outdated rows."
            raise DataError(f"{problem} Read it with {reader}, and {_CONVERT_ADVICE}", place=folder)
