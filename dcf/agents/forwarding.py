"""An agent's request as a call of dcf's own, and which of its requests count as the same."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from dcf.agents.volatile import Volatile
from dcf.apis.base import Api
from dcf.apis.json_values import without
from dcf.episode.calls import AgentRun
from dcf.episode.messages import CHAT, Json, Request, essence
from dcf.episode.place import Place, Samples
from dcf.secrets import Vault


@dataclass(frozen=True)
class Outgoing:
    stem: Samples
    """Requests that count as the same are samples of one stem."""
    request: Request


@dataclass(frozen=True)
class Forwarding:
    """Makes the requests of one run of an agent ready to be calls of dcf's own."""

    place: Place
    run: AgentRun
    vault: Vault
    volatile: Volatile

    def outgoing(self, api: Api, body: Json, headers: Mapping[str, str], model: str) -> Outgoing:
        run, settings = self.run, self.run.settings
        stored = self.vault.hidden(essence(api.comparable(body)) | dict(headers))
        compared = self.volatile.compared(stored)
        if run.sharing:
            asked = [api.path, compared, settings.max_tokens, api.is_stored_by_provider(body)]
            stem = run.sharing.samples(model, asked, run.request.situation)
        else:
            stem = Samples.of_agent(
                self.place, compared if api.path == CHAT else [api.path, compared]
            )
        whole = without(body, "stream", "stream_options")
        relayed = api.relayed(whole, headers, stored, settings.max_tokens)
        return Outgoing(stem, run.relayed(replace(relayed, is_streamed=bool(body.get("stream")))))
