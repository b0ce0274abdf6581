import re
from pathlib import Path

import pytest

from tests.settings import reference
from turnfold.settings.loading import load

EXAMPLES = sorted((Path(__file__).parents[2] / "config").glob("*.yaml"))


@pytest.mark.parametrize("file", EXAMPLES, ids=lambda file: file.name)
def test_example_loads(file, monkeypatch):
    for name in re.findall(r"\$\{(\w+)\}", file.read_text()):
        monkeypatch.setenv(name, "a-secret")

    assert load(file).default.upstream == "default"


def test_the_example_in_the_docs_loads(tmp_path):
    file = tmp_path / "turnfold.yaml"
    file.write_text(re.search(r"```yaml\n(.*?)```", reference.PAGE.read_text(), re.DOTALL)[1])

    assert load(file).for_model("qwen3").upstream == "local"


def test_the_reference_agrees_with_the_models():
    assert reference.PAGE.read_text() == reference.page(), "run: python -m tests.settings.reference"
