import pytest

from fastclf.batch import head
from fastclf.io import chunks, lines


@pytest.fixture(autouse=True)
def fresh_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=["one chunk", "many chunks"])
def any_chunks(request, monkeypatch):
    """Run a test with files read whole and in tiny chunks, as no result may depend on where a file is split."""
    if request.param == "many chunks":
        monkeypatch.setattr(lines, "BLOCK_BYTES", 60)
        monkeypatch.setattr(chunks, "CHUNK_CELLS", 30)
        monkeypatch.setattr(head, "HEAD_ROWS", 25)
