import pytest

from driftwarden.connectors.files import recording, spool
from driftwarden.connectors.files.delimited import Text


@pytest.fixture
def small_chunks(monkeypatch):
    """Small files then take the path of large ones: many chunks, the temporary file, and many windows."""
    blocks = Text.blocks

    def small(text, size=None, skip=0):
        return blocks(text, 700 if size is None or size >= 1 << 22 else size, skip)

    monkeypatch.setattr(Text, "blocks", small)
    monkeypatch.setattr(spool, "IN_MEMORY", 2000)
    monkeypatch.setattr(recording, "WINDOW_CELLS", (500, 500))
