"""Which agents and checks run at the same time, so that one can be given the machine to itself."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass


@dataclass(eq=False)
class Member:
    had_company: bool = False


class Crowd:
    def __init__(self) -> None:
        self._members: set[Member] = set()
        self._door = asyncio.Lock()
        self._left = asyncio.Event()

    @asynccontextmanager
    async def joined(self, alone: bool) -> AsyncIterator[Member]:
        """With `alone`, wait until all others have left, and let nobody in."""
        member = Member()
        async with AsyncExitStack() as door:
            await door.enter_async_context(self._door)
            while alone and self._members:
                self._left.clear()
                await self._left.wait()
            if not alone:
                await door.aclose()
            self._members.add(member)
            for each in self._members:
                each.had_company |= len(self._members) > 1
            try:
                yield member
            finally:
                self._members.remove(member)
                self._left.set()
