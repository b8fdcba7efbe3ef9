import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastclf.kernels.strings import distinct_strings
from fastclf.reference import columns as oracle

# The alphabet is small, so that strings often have the same length, prefix and suffix. They fall on both sides of the
# 12 bytes that Arrow stores inline.
CELLS = st.none() | st.builds(str.__add__, st.sampled_from(["", "a" * 10, "a" * 21]), st.text("a\0é", max_size=4))


@given(st.lists(st.lists(CELLS, max_size=40), min_size=1, max_size=3), st.integers(0, 9))
def test_chunked_and_sliced_columns_match_the_oracle(chunks, start):
    column = pl.concat([pl.Series(chunk, dtype=pl.String) for chunk in chunks], rechunk=False)[start:]
    assert [part.tolist() for part in distinct_strings(column)] == list(oracle.distinct_strings(column.to_list()))


def test_the_hash_table_grows_to_hold_many_strings():
    numbers = np.random.default_rng(0).integers(50_000, size=200_000)
    column = pl.Series([f"{'long ' * (n % 5)}{n}" for n in numbers])
    rows, indices = distinct_strings(column)
    assert len(rows) == len(set(numbers))
    assert column.gather(rows).gather(indices).equals(column)


def test_equal_strings_get_one_index_however_they_were_made():
    sliced = pl.Series(["abcdefghijklmnopq", "abcxyz", "abc"]).str.head(3)
    assert distinct_strings(pl.concat([sliced, pl.Series([" abc "]).str.strip_chars()]))[1].tolist() == [0] * 4


def test_numbers_are_refused():
    with pytest.raises(TypeError):
        distinct_strings(pl.Series([1, 2]))
