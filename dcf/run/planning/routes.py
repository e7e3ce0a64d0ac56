"""A run's models. Each is opened, and checked for each shape of request, before it is called."""

import asyncio
from collections.abc import Callable, Mapping, Sequence

from dcf.episode.messages import Request
from dcf.episode.settings import SIMULATED_PREFIX
from dcf.errors import InputError
from dcf.models.base import Model, Route
from dcf.models.connection import Connection, is_provider_model, open_model, priced_for_study
from dcf.protocol.code import SourceFile
from dcf.protocol.deviations import Deviation
from dcf.store.manifest import Manifest


class Routes:
    def __init__(
        self,
        draft: Manifest,
        connection: Connection,
        peers: Sequence[str],
        agents: Mapping[str, SourceFile],
        allow_deviations: bool,
    ) -> None:
        self.models: dict[str, Model] = {}
        self.found: dict[str, Route] = {}
        self.on_change: Callable[[], None] = lambda: None
        """A callback for when a user's code names a model or a setting that was not foreseen."""
        self._draft = draft
        conditions = draft.protocol.conditions.values()
        self._actors = [condition.model or draft.model for condition in conditions]
        self._connection = priced_for_study(connection, self._actors, peers)
        self._peers = peers
        self._agents = agents
        self._allow_deviations = allow_deviations
        self._shapes: set[tuple[str, object]] = set()
        self._preparing = asyncio.Lock()

    @property
    def deviations(self) -> list[Deviation]:
        unsupported = (
            f"{name}: {setting}"
            for name, route in self.found.items()
            for setting in route.unsupported
        )
        return [Deviation(kind="route", text=setting) for setting in unsupported]

    async def prepare(self, name: str, samples: Sequence[Request]) -> None:
        stand_in = self._stand_in(name)
        if name not in self.models:
            self.models[name] = open_model(
                name,
                [*self._peers, name],
                self._connection,
                self._draft.task().simulated,
                self._agents.get(name),
                stand_in,
            )
        route, known = await self.models[name].prepare(samples), self.found.get(name, Route())
        if route.unsupported and not self._allow_deviations:
            cure = "Change the setting, or pass --allow-deviations to run anyway and record it."
            unsupported = [f"{name}: {setting}" for setting in route.unsupported]
            raise InputError("\n".join(["The route would bend the protocol:", *unsupported, cure]))
        played = [f"it was not called; {stand_in} played its part"] if stand_in else []
        merged = {
            "notes": tuple(dict.fromkeys([*known.notes, *route.notes, *played])),
            "unsupported": tuple(dict.fromkeys([*known.unsupported, *route.unsupported])),
            "stand_in": stand_in,
        }
        self.found[name] = route.model_copy(update=merged)
        self._shapes |= {(name, sample.shape) for sample in samples}

    async def model_for(self, name: str, request: Request) -> Model:
        if (name, request.shape) not in self._shapes:
            async with self._preparing:
                try:
                    await self.prepare(name, [request])
                    self.on_change()
                except InputError:
                    self._shapes.discard((name, request.shape))
                    raise
        return self.models[name]

    def _stand_in(self, name: str) -> str | None:
        """The simulated actor that plays a stage's real model, unless flags say how to reach it."""
        conditions = self._draft.protocol.conditions.values()
        reviewers = {condition.review.reviewer for condition in conditions if condition.review}
        is_trial = all(actor.startswith(SIMULATED_PREFIX) for actor in self._actors)
        is_meant = name in reviewers or self._connection.api_base or self._connection.api_key_env
        return self._actors[0] if is_trial and is_provider_model(name) and not is_meant else None
