import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastclf.kernels.interleave import interleave, interleave_codes
from fastclf.reference import columns as oracle

INTEGER_DTYPES = ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", ">i4"]
N_ROWS = st.sampled_from([0, 1, 255, 256, 600])
STRIDES = st.sampled_from([1, 3, -1])


@given(N_ROWS, STRIDES, st.sampled_from([np.float32, np.float64]), st.integers(0, 99))
def test_numbers_of_every_type_match_the_oracle(n_rows, stride, dtype, seed):
    rng = np.random.default_rng(seed)
    size = abs(stride) * n_rows
    columns = [rng.integers(-(1 << 62), 1 << 62, size).astype(type_code) for type_code in [*INTEGER_DTYPES, "?"]]
    columns += [np.where(rng.random(size) < 0.1, np.nan, rng.normal(size=size)).astype(f"f{n}") for n in (2, 4, 8)]
    columns = [column[::stride] for column in columns]
    out = np.empty((n_rows, len(columns)), dtype)
    interleave(columns, out)
    expected = np.array(oracle.interleave([column.tolist() for column in columns]), dtype)
    np.testing.assert_array_equal(out, expected.reshape(out.shape))


@given(N_ROWS, STRIDES, st.integers(0, 99))
def test_codes_of_every_type_match_the_oracle(n_rows, stride, seed):
    rng = np.random.default_rng(seed)
    tables = [
        rng.integers(1000, size=rng.integers(1, 300 if type_code == "u2" else 100), dtype="i4")
        for type_code in INTEGER_DTYPES
    ]
    indices = [
        rng.integers(len(table), size=abs(stride) * n_rows).astype(type_code)[::stride]
        for table, type_code in zip(tables, INTEGER_DTYPES, strict=True)
    ]
    out = np.empty((n_rows, len(tables)), np.int32)
    interleave_codes(indices, tables, out)
    assert out.tolist() == oracle.interleave_codes(
        [array.tolist() for array in indices], [array.tolist() for array in tables]
    )


def test_a_field_of_a_packed_record_array_is_read():
    records = np.array([(1, 2.5), (3, 4.5)], "u1,f8")
    out = np.empty((2, 2))
    interleave([records["f0"], records["f1"]], out)
    assert out.tolist() == [[1, 2.5], [3, 4.5]]


@pytest.mark.parametrize("index", [-1, 2])
def test_an_index_outside_its_table_is_refused(index):
    with pytest.raises(IndexError):
        interleave_codes([np.array([0, index])], [np.array([7, 8], np.int32)], np.empty((2, 1), np.int32))


def test_columns_that_do_not_fit_the_result_are_refused():
    for columns in ([np.zeros(2)], [np.zeros(3)] * 2):
        with pytest.raises(ValueError, match="for each"):
            interleave(columns, np.empty((3, 1)))
