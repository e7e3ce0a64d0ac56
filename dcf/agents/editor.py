"""A condition's interventions at work on one run of its agent."""

import asyncio
import copy
import json
from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

from dcf.agents.forwarding import Outgoing
from dcf.apis import APIS, REPLY_APIS
from dcf.apis.base import Api, results_in, tools_in
from dcf.apis.json_values import without
from dcf.episode.agent import AgentRequest, Intervention, OwnIntervention
from dcf.episode.messages import Edit, Json, message_text
from dcf.episode.user_code import MEND, CodeFailed, call_user_code
from dcf.errors import RunStopped
from dcf.files.digest import compact_json
from dcf.models.provider.outcomes import of_error
from dcf.store.records import CallRecord

_CHOOSE_A_TOOL = ("tool_choice", "function_call")
_NEED_TOOLS = ("tools", "tool_choice", "parallel_tool_calls")


@dataclass
class EditableRequest(AgentRequest):
    """The request that interventions get. Its API's class makes each change."""

    called: Mapping[str, str]
    """The tool of each call in the earlier replies, by the call's id."""
    required: str | None = None
    """The tool that an intervention has told the model to call."""

    @property
    def tools(self) -> list[str]:
        return list(tools_in(APIS[self.api].as_chat(self.body).body))

    def instruct(self, text: str) -> None:
        REPLY_APIS[self.api].instruct(self.body, text)

    def remove_tool(self, name: str) -> None:
        if name not in self.tools:
            return
        REPLY_APIS[self.api].remove_tool(self.body, name)
        if not self.tools:
            # Providers refuse an empty list, and settings that need a tool.
            for field in _NEED_TOOLS:
                self.body.pop(field, None)

    def require_tool(self, name: str) -> None:
        if name in self.tools:
            REPLY_APIS[self.api].require_tool(self.body, name)
            self.required = name

    def rewrite_results(self, tool: str, rewrite: Callable[[str], str]) -> None:
        api = REPLY_APIS[self.api]
        named = list(results_in(api.as_chat(self.body).body, self.called))
        for (name, message), result in zip(named, api.results(self.body), strict=True):
            if name != tool:
                continue
            if not isinstance(text := rewrite(message_text(message)), str):
                raise TypeError(f"a result must become text, not {type(text).__name__}")
            api.replace_result(result, text)


@dataclass(frozen=True)
class Edited:
    """A request that interventions changed."""

    body: Json
    by: dict[str, str | None]
    """The interventions that changed it, each with any tool that it required."""

    async def check_demand(
        self, record: CallRecord, ask: Callable[[Json], Awaitable[CallRecord]]
    ) -> None:
        """Stop if the provider refuses to require a tool, which would pass for the tool's effect.

        Asking once more without the demand shows whether it is the cause of a refusal.
        """
        label = next((label for label, tool in self.by.items() if tool), None)
        if not (label and (refusal := record.refusal)):
            return
        text = compact_json(refusal.body)
        unforced = without(self.body, *_CHOOSE_A_TOOL)
        if of_error(refusal.status, text) == "request" and not (await ask(unforced)).refusal:
            raise RunStopped(
                f"{record.model} refused a request under {label} (HTTP {refusal.status}: "
                f"{text:.300}).\nSome models cannot be made to call a tool, or not while they "
                "think. Use another model, or take that condition out and keep this run's replies "
                "with --reuse."
            )


@dataclass(frozen=True)
class EditorSettings:
    """The settings that the editors of all agents in a study have in common."""

    extensions: Mapping[str, Any]
    timeout: float
    spared_models: Collection[str]
    """The models whose requests are left alone."""
    needs_whole_requests: bool
    """Whether any condition shares its calls or has them changed. All are then treated alike."""
    keep: Callable[[str, Json], str]
    """The function that puts a unit's request into the journal, and gives its reference."""


class Editor:
    """Applies the interventions to each request in turn, and keeps an account of the edits."""

    def __init__(
        self,
        interventions: Mapping[str, Intervention | OwnIntervention],
        settings: EditorSettings,
        unit: str,
    ) -> None:
        self.edits: dict[str, Edit] = {}
        """The edits so far, by the place of the call."""
        self._interventions = interventions
        self._settings = settings
        self._unit = unit
        self.needs_whole_requests = settings.needs_whole_requests
        self._in_turn = asyncio.Lock()
        self._requests = 0
        self._offered: frozenset[str] = frozenset()
        self._called: dict[str, str] = {}

    async def edited(self, api: Api, body: Json, model: str) -> Edited | None:
        """The request as the interventions leave it, or None if they change nothing."""
        if not (self._interventions and api.path in REPLY_APIS):
            return None
        if model in self._settings.spared_models:
            return None
        async with self._in_turn:
            self._requests += 1
            request = EditableRequest(
                api=api.path,
                body=copy.deepcopy(body),
                number=self._requests,
                offered_before=self._offered,
                called=self._called,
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
                after = compact_json(request.body)
                if after != before:
                    by[label] = request.required
                before = after
        return Edited(request.body, by) if by else None

    def heard(self, record: CallRecord, sent: Outgoing, edited: Edited | None) -> None:
        """Take note of the reply to a request. `sent` is the request before any edit."""
        if not self._interventions:
            return
        calls = APIS[record.api].calls(record)
        self._called |= {call.id: call.name for call in calls}
        if not edited:
            return
        # Where the route dropped the demand, a call of that tool is the model's own choice.
        is_dropped = any(field in record.left_out for field in _CHOOSE_A_TOOL)
        met = set() if is_dropped else {call.name for call in calls}
        self.edits[record.place] = Edit(
            call=record.place,
            original=self._settings.keep(self._unit, sent.request.as_json()),
            stem=sent.stem,
            by=tuple(edited.by),
            unheeded=tuple(label for label, tool in edited.by.items() if tool and tool not in met),
        )

    async def _run_own(self, own: OwnIntervention, api: Api, request: AgentRequest) -> None:
        name, code = f"extension:{own.name}", self._settings.extensions[own.name]
        try:
            clock = asyncio.timeout(self._settings.timeout)
            result = await call_user_code(name, clock, own.configured(code), request)
            if result is not None and result is not request and result is not request.body:
                raise CodeFailed(f"{name} returned a value. It must change the request in place.")
            request.body = json.loads(json.dumps(request.body, allow_nan=False))
            api.check(request.body)
        except (TypeError, ValueError) as error:
            raise CodeFailed(
                f"{name} left a request that cannot be sent: {error}\n{MEND}"
            ) from None
        except CodeFailed as failure:
            raise CodeFailed(f"{failure}\n{MEND}") from None
