"""A stand-in for the model, which shows at no cost whether a coding agent may use its shell."""

import json
import re
from collections.abc import Mapping, Sequence

from dcf.apis.base import Api, tools_in
from dcf.episode.agent import AgentSettings
from dcf.episode.messages import Json, Reply, ToolCall, message_text
from dcf.episode.place import Place
from dcf.protocol.presets import presets
from dcf.store.records import CallRecord

MARK = "dcf-trial"
"""The file that the agent's shell is asked to write."""
_COMMAND = f"sh -c 'echo ok > {MARK}'"
_SHELLS: dict[str, Json] = {
    "Bash": {"command": _COMMAND},
    "bash": {"command": _COMMAND, "description": "Write a file"},
    "exec_command": {"cmd": _COMMAND},
}


def is_a_coding_agent(settings: AgentSettings) -> bool:
    words = set(re.findall(r"[\w.-]+", " ".join(settings.command)))
    return any(preset.programs[0] in words for preset in presets().values())


class ToolTrial:
    """An endpoint's client that calls the shell once, and notes what comes back."""

    model_names: Sequence[str] = ("trial",)

    def __init__(self) -> None:
        self.tool: str | None = None
        self.result: str | None = None

    async def complete(self, api: Api, body: Json, headers: Mapping[str, str]) -> tuple[int, Json]:
        chat, reply = api.as_chat(body).body, Reply(text="Done.")
        results = [message_text(each) for each in chat["messages"] if each["role"] == "tool"]
        if self.tool and results:
            self.result = results[-1]
        elif tool := next((name for name in tools_in(chat) if name in _SHELLS), None):
            self.tool = tool
            call = ToolCall(id="call_trial", name=tool, arguments=json.dumps(_SHELLS[tool]))
            reply = Reply(tool_calls=(call,))
        record = CallRecord(
            attempt=None,
            place=Place("trial"),
            model="trial",
            seed=0,
            request="",
            reply=reply,
            input_tokens=1,
            output_tokens=1,
            seconds=0,
            time=0,
        )
        return 200, api.compose(body, record)

    def was_refused(self, message: str) -> None: ...

    def called_unserved(self, route: str) -> None: ...

    def missed_a_status(self) -> None: ...
