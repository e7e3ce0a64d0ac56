"""An agent's request, made ready to be a call of dcf's own."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from dcf.agents.matching import essence, masked, stem
from dcf.agents.wire.api import Api
from dcf.episode.calls import AgentRun
from dcf.episode.messages import Json, Request


@dataclass(frozen=True)
class Outgoing:
    stem: str
    """Its place, but for the number of the copy. Requests that count as the same have one stem."""
    volatile: tuple[str, ...]
    request: Request


@dataclass(frozen=True)
class Forwarding:
    """For the requests of one run of an agent."""

    place: str
    run: AgentRun
    cleaned: Callable[[Json], Json]

    def outgoing(self, api: Api, body: Json, headers: Mapping[str, str], model: str) -> Outgoing:
        run, settings = self.run, self.run.settings
        stored = self.cleaned(essence(api.comparable(body)) | dict(headers))
        compared, volatile = masked(stored, settings.volatile)
        asked = [api.path, compared, settings.max_tokens, api.is_kept(body)]
        key = (
            run.sharing.stem(model, asked, run.request.cue)
            if run.sharing
            else stem(self.place, api.path, compared)
        )
        relayed = api.relayed(body, headers, stored, settings.max_tokens)
        return Outgoing(key, volatile, run.relayed(replace(relayed, volatile=volatile)))
