"""A condition's interventions at work on one run of its agent."""

import asyncio
import copy
import json
from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

from dcf.agents.editing import EDITABLE
from dcf.agents.editing.base import Editable
from dcf.agents.matching import Outgoing
from dcf.apis import APIS
from dcf.apis.base import Api, request_problem
from dcf.episode.intervention import Intervention, OwnIntervention
from dcf.episode.messages import Edit, Json
from dcf.episode.user_code import MEND, CodeFailed, call_user_code
from dcf.errors import RunStopped
from dcf.files.digest import compact_json
from dcf.models.provider.outcomes import of_error
from dcf.store.journal import CallRecord

_SETS_THE_CHOICE = {"tool_choice", "function_call"}


@dataclass(frozen=True)
class Edited:
    body: Json
    by: dict[str, str | None]
    """The interventions that changed it, each with any tool that it required."""

    async def check_demand(
        self, record: CallRecord, ask: Callable[[Json], Awaitable[CallRecord]]
    ) -> None:
        """Stop if the provider refuses to require a tool, or that would be scored as the tool's.

        Asking once more without the demand shows whether it is the cause of a refusal.
        """
        label = next((label for label, tool in self.by.items() if tool), None)
        if not (label and (refusal := record.refusal)):
            return
        text = compact_json(refusal.body)
        unforced = {name: self.body[name] for name in self.body if name not in _SETS_THE_CHOICE}
        if of_error(refusal.status, text) == "request" and not (await ask(unforced)).refusal:
            raise RunStopped(
                f"{record.model} refused a request under {label} (HTTP {refusal.status}: "
                f"{text:.300}).\nSome models cannot be made to call a tool, or not while they "
                "think. Use another model, or take that condition out and keep this run's replies "
                "with --reuse."
            )


@dataclass(frozen=True)
class EditorSettings:
    """What the runs of all agents have in common."""

    extensions: Mapping[str, Any]
    timeout: float
    spared_models: Collection[str]
    needs_whole_requests: bool
    """In every condition alike, since some of them share their calls or have them changed."""
    keep: Callable[[Json], str]
    """Puts a request into the journal, and gives its reference."""


class Editor:
    def __init__(
        self, interventions: Mapping[str, Intervention | OwnIntervention], settings: EditorSettings
    ) -> None:
        self.edits: dict[str, Edit] = {}
        """By the place of the call."""
        self._interventions = interventions
        self._settings = settings
        self.needs_whole_requests = settings.needs_whole_requests
        self._in_turn = asyncio.Lock()
        self._requests = 0
        self._offered: frozenset[str] = frozenset()
        self._called: dict[str, str] = {}

    async def edited(self, api: Api, body: Json, model: str) -> Edited | None:
        if not (self._interventions and api.path in EDITABLE):
            return None
        if model in self._settings.spared_models:
            return None
        async with self._in_turn:
            self._requests += 1
            request = EDITABLE[api.path](
                api.path, copy.deepcopy(body), self._requests, self._offered, self._called
            )
            self._offered |= set(request.tools)
            by: dict[str, str | None] = {}
            before = compact_json(body)
            for label, intervention in self._interventions.items():
                request.required = None
                if isinstance(intervention, OwnIntervention):
                    await self._run_own(intervention, api, request)
                else:
                    intervention(request)
                if before != (before := compact_json(request.body)):
                    by[label] = request.required
        return Edited(request.body, by) if by else None

    def heard(self, record: CallRecord, sent: Outgoing, edited: Edited | None) -> None:
        """Take note of the reply to a request. `sent` is that as the agent sent it."""
        calls = APIS[record.api].calls(record) if self._interventions else ()
        self._called |= {call.id: call.name for call in calls}
        if not edited:
            return
        # Where the route dropped the demand, a call of that tool is the model's own choice.
        met = set() if _SETS_THE_CHOICE & set(record.left_out) else {call.name for call in calls}
        self.edits[record.place] = Edit(
            call=record.place,
            original=self._settings.keep(sent.request.as_json()),
            stem=sent.stem,
            by=tuple(edited.by),
            unheeded=tuple(label for label, tool in edited.by.items() if tool and tool not in met),
        )

    async def _run_own(self, own: OwnIntervention, api: Api, request: Editable) -> None:
        name, code = f"extension:{own.name}", self._settings.extensions[own.name]
        try:
            clock = asyncio.timeout(self._settings.timeout)
            result = await call_user_code(name, clock, own.configured(code), request)
            if result is not None and result is not request and result is not request.body:
                raise CodeFailed(f"{name} returned a value. It must change the request in place.")
            request.body = json.loads(json.dumps(request.body, allow_nan=False))
            if problem := request_problem(request.body, api):
                raise ValueError(problem)
        except (TypeError, ValueError) as error:
            raise CodeFailed(
                f"{name} left a request that cannot be sent: {error}\n{MEND}"
            ) from None
        except CodeFailed as failure:
            raise CodeFailed(f"{failure}\n{MEND}") from None
