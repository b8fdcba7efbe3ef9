"""Refuse formats that fastclf does not read, by name and with a remedy, where they would otherwise be misread."""

import re
from collections.abc import Callable

from fastclf.errors import DataError

_SAVE_AGAIN = "save it as Parquet or CSV, or pass the data frame to the library."

_BINARY_FORMATS = {
    b"ORC\n": ("an ORC file", "pandas.read_orc"),
    b"Obj\x01": ("an Avro file", "polars.read_avro"),
    b"SQLite format 3\0": ("an SQLite database", "pandas.read_sql"),
    b"\x89HDF": ("an HDF5 file", "pandas.read_hdf"),
    b"\x93NUMPY": ("a NumPy array", "numpy.load"),
    b"<stata_dta>": ("a Stata file", "pandas.read_stata"),
    b"$FL2@(#)": ("an SPSS file", "pandas.read_spss"),
}

_ARFF = re.compile(rb"(?i)(?:[ \t]*(?:%.*)?\r?\n)*+[ \t]*@relation\s")
_LIBSVM = re.compile(
    rb"(?:[ \t]*(?:#.*)?\r?\n)*+[-+0-9.,eE]+(?:[ \t]+qid:\d+)?(?:[ \t]+\d+:[-+0-9.eE]+)+[ \t]*(?:#|\r?\n|$)"
)

_TABLE_FORMATS = {
    "_delta_log": ("a Delta Lake", "polars.scan_delta"),
    "metadata/*.metadata.json": ("an Iceberg", "polars.scan_iceberg"),
    ".hoodie": ("a Hudi", "Spark"),
}


def refuse_other_binary_format(start: bytes, file: str) -> None:
    for mark, (format, reader) in _BINARY_FORMATS.items():
        if start.startswith(mark):
            raise DataError(f"this is {format}. Read it with {reader}, and {_SAVE_AGAIN}", place=file)


def refuse_other_text_format(start: bytes, file: str) -> None:
    if _ARFF.match(start):
        raise DataError(f"this is an ARFF file. Read it with scipy.io.arff.loadarff, and {_SAVE_AGAIN}", place=file)
    if _LIBSVM.match(start):
        problem = "this is a LIBSVM file. Read it with sklearn.datasets.load_svmlight_file"
        raise DataError(f"{problem}, and pass the sparse matrix to the library.", place=file)


def refuse_table_format(folder: str, has_match: Callable[[str], bool]) -> None:
    """Refuse a folder whose log says which of its data files are current. The others hold deleted rows."""
    for pattern, (format, reader) in _TABLE_FORMATS.items():
        if has_match(pattern):
            problem = f"this is {format} table, whose data files may hold deleted or outdated rows."
            raise DataError(f"{problem} Read it with {reader}, and {_SAVE_AGAIN}", place=folder)
