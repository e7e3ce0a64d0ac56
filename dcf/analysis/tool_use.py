"""What one episode's traffic shows of its tools, and of the watched texts."""

import re
from dataclasses import dataclass, field

from dcf.agents.tools import results_in, tools_in
from dcf.agents.wire import APIS
from dcf.episode.messages import Json, message_text
from dcf.episode.records import Trajectory
from dcf.store.folder import Run
from dcf.store.records import CallRecord


@dataclass
class ToolUse:
    """By each tool's name, the place of the first call that got so far."""

    offered: dict[str, str] = field(default_factory=dict)
    invoked: dict[str, str] = field(default_factory=dict)
    delivered: dict[str, str] = field(default_factory=dict)
    """A result of it was in a request that the model answered."""
    watched: set[str] = field(default_factory=set)
    """The names under `watch` whose text reached the model."""


def tool_use(episode: Trajectory, run: Run) -> ToolUse:
    use, called, texts = ToolUse(), dict[str, str](), set[str]()
    watch = run.manifest.protocol.conditions[episode.condition].watch
    for call in (run.journal.calls[place] for place in episode.calls):
        api = APIS[call.api]
        if call.refusal or not (call.is_a_models and api.purpose == "reply"):
            continue
        request, made = chat_request(run, call), api.calls(call)
        results = (tool for tool, _ in results_in(request, called) if tool in use.invoked)
        use.offered = dict.fromkeys(tools_in(request), call.place) | use.offered
        use.delivered = dict.fromkeys(map(str, results), call.place) | use.delivered
        use.invoked = {c.name: call.place for c in made if c.name in use.offered} | use.invoked
        called |= {each.id: each.name for each in made}
        texts.update(map(message_text, request["messages"]) if watch else ())
    use.watched = {n for n, pattern in watch.items() if any(re.search(pattern, t) for t in texts)}
    return use


def chat_request(run: Run, call: CallRecord) -> Json:
    """A call's request in the chat format, whichever API it was written in."""
    return APIS[call.api].as_chat(run.journal.request(call.place)).body
