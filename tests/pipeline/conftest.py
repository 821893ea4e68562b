import socket

import pytest

from trialrun._runtime.context import owned_by
from trialrun._runtime.journal import Journal


@pytest.fixture(autouse=True)
def _no_socket(monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("The pipeline's tests open no socket."))


@pytest.fixture
def journal():
    with owned_by(journal=(journal := Journal())):
        yield journal
