import pytest

from fastclf.batch import head
from fastclf.core import spool
from fastclf.io import chunks, lines


@pytest.fixture
def small_chunks(monkeypatch, tmp_path):
    """Work in a fresh folder, with chunks of a few dozen rows that are stored on disk between passes."""
    monkeypatch.setattr(lines, "BLOCK_BYTES", 4000)
    monkeypatch.setattr(chunks, "CHUNK_CELLS", 1000)
    monkeypatch.setattr(head, "HEAD_ROWS", 50)
    monkeypatch.setattr(spool, "MEMORY_BYTES", 5000)
    monkeypatch.chdir(tmp_path)
