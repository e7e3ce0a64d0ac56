import gc
import os
import re
import sys
from functools import cache
from importlib import metadata

import pytest
import typer.main
from loopback import Server

pytest.register_assert_rewrite("helpers")


def keep_to_this_machine(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        address = arguments[1] if event == "socket.connect" else arguments
        if isinstance(address, tuple) and address[0] not in ("127.0.0.1", "::1", "localhost", None):
            raise OSError(f"a test may not reach {address[0]}")


sys.addaudithook(keep_to_this_machine)
gc.set_threshold(20_000, 20, 20)  # As the command does.
# A real process does each of these once, and a tenth of the tests' time went on repeating them.
typer.main.get_command = cache(typer.main.get_command)
metadata.version = cache(metadata.version)


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    """Each test has its own folder, and no key or address of the developer's."""
    monkeypatch.chdir(tmp_path)
    for name in os.environ:
        if re.search(r"API_KEY|API_BASE|BASE_URL|^COLUMNS$|COLOR", name):
            monkeypatch.delenv(name)
    # Without these, AWS's client would ask the cloud's metadata service for credentials.
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_EC2_METADATA_DISABLED"):
        monkeypatch.setenv(name, "true")


@pytest.fixture
def server():
    running = Server()
    yield running
    running.shutdown()
    running.server_close()
