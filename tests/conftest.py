import os
import re

import pytest
from loopback import Server

pytest.register_assert_rewrite("helpers")


@pytest.fixture(autouse=True)
def sandbox(tmp_path, monkeypatch):
    """Each test has its own folder, and no key or address of the developer's."""
    monkeypatch.chdir(tmp_path)
    for name in os.environ:
        if re.search(r"API_KEY|API_BASE|BASE_URL|^COLUMNS$|COLOR", name):
            monkeypatch.delenv(name)


@pytest.fixture
def server():
    running = Server()
    yield running
    running.shutdown()
    running.server_close()
