from pathlib import Path

import pytest

from turnfold.settings.loading import load


@pytest.fixture
def load_text(tmp_path, monkeypatch):
    """Loads text or bytes as the file `t.yaml`."""
    monkeypatch.chdir(tmp_path)

    def load_text(source, **flags):
        file = Path("t.yaml")
        file.write_bytes(source if isinstance(source, bytes) else source.encode())
        return load(file, **flags)

    return load_text
