"""The first program in a sandbox with no network. It is passed to Python as text.

It listens on the endpoint's port, which exists only inside, hands that socket to dcf, and then
becomes the agent.
"""

import os
import signal
import socket
import sys


def _main(line: int, port: int, words: list[str]) -> None:
    listener = socket.create_server(("127.0.0.1", port), backlog=1024)
    with listener, socket.socket(fileno=line) as to_dcf:
        socket.send_fds(to_dcf, [b"."], [listener.fileno()])
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execvp(words[0], words)
    except OSError as error:
        sys.exit(f"bwrap: execvp {words[0]}: {error.strerror}")  # As bubblewrap would say it.


if __name__ == "__main__":
    _main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3:])
