import pytest

from trialrun import UsageError
from trialrun._cases.load import load_cases


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Save text or bytes as a case file and load it."""
    monkeypatch.chdir(tmp_path)

    def save_and_load(content, name="cases.csv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_cases(path, **options)

    return save_and_load


@pytest.fixture
def refusal(load):
    """The message with which such a file is refused."""

    def message(*arguments, **options):
        with pytest.raises(UsageError) as raised:
            load(*arguments, **options)
        return str(raised.value)

    return message
