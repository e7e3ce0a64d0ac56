"""How long a server took, however busy dcf was when the reply came."""

import socket
import struct
import sys
from contextlib import suppress
from typing import Self

from aiohttp import ClientResponse
from aiohttp.connector import Connection

from dcf.process.clock import awake

_IDLE_TIMES = struct.Struct("44xI4xI")
"""The fields of Linux's `tcp_info` with the milliseconds since data last left, and last came."""


class TimedResponse(ClientResponse):
    async def start(self, connection: Connection) -> Self:
        self._sent_at = awake()
        self._socket = connection.transport and connection.transport.get_extra_info("socket")
        await super().start(connection)
        if idle := self._idle_times():
            self._sent_at = max(self._sent_at, awake() - idle[0])
        return self

    def seconds(self) -> float:
        """From sending the request until the last of the reply came. Call it after reading."""
        _, unread = self._idle_times() or (0, 0)
        return round(max(0, awake() - unread - self._sent_at), 3)

    def _idle_times(self) -> list[float]:
        if sys.platform == "linux" and self._socket:
            with suppress(OSError, struct.error):  # The server may have closed the connection.
                state = self._socket.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 104)
                return [each / 1000 for each in _IDLE_TIMES.unpack_from(state)]
        return []
