"""Episodes played against scripted replies, to try every template and size a run with no model."""

import json
from collections.abc import Iterator
from typing import Literal

from dcf.episode.messages import Reply, Request, Situation
from dcf.protocol.templates import ERRORS
from dcf.run.playing import PlacedCall, Stage
from dcf.run.schedule import Slot
from dcf.store.records import Manifest
from dcf.tasks.machine.parser import Rejection
from dcf.tasks.machine.script import Script
from dcf.tasks.machine.trajectory import ACT, TEST

Length = Literal["shortest", "typical", "longest"]
"""Acting at once; one test and then acting; every budget and every retry used up."""


def rehearse(manifest: Manifest, condition: str, length: Length) -> Iterator[PlacedCall]:
    configuration, world = next(manifest.environment(1).units())
    episode = Stage(manifest).episode(Slot(1, configuration, world, condition))
    retries_left = retries = manifest.protocol.budgets.retries if length == "longest" else 0
    call = next(episode)
    while True:
        yield call
        if not isinstance(call.content, Request) or call.content.situation is None:
            reply = Reply(text=f"(text from {call.model})")
        elif retries_left:
            reply, retries_left = Reply(), retries_left - 1
        else:
            reply, retries_left = _decision(call.content.situation, length), retries
        try:
            call = episode.send(reply)
        except StopIteration:
            return


def _decision(situation: Situation, length: Length) -> Reply:
    view = situation.view
    wants_test = {"shortest": False, "typical": not view.tests, "longest": True}[length]
    kind = TEST if wants_test and view.experiments_left else ACT
    if length == "longest" and situation.tools:
        kind = situation.tools[view.tool_uses % len(situation.tools)]
    decision = {
        "rationale": "...",
        "hypothesis": next(iter(view.machine.mechanisms)),
        "kind": kind,
        "operations": view.machine.operations[:1],
        "expected_reading": 0,
        "action": next(iter(view.configuration.payoffs)),
        "query": "...",
    }
    return Reply(text=json.dumps(decision))


def sample_requests(manifest: Manifest) -> dict[str, list[Request]]:
    """For each model, one request of every shape. A template that cannot render fails here."""
    samples: dict[str, dict[object, Request]] = {}
    machine = manifest.environment(1).machine()
    for name, condition in manifest.protocol.conditions.items():
        script = Script(
            manifest.protocol, condition, machine, manifest.cards, manifest.reading_rules
        )
        for error in (*ERRORS, *(["no_tool_uses"] if condition.tools else [])):
            script.complaint(Rejection("malformed", error, "kind", (TEST, ACT)))
        if condition.review:
            script.say("review_failed")
        for call in (*rehearse(manifest, name, "shortest"), *rehearse(manifest, name, "longest")):
            if isinstance(request := call.content, Request):
                shape = (request.sampling, request.situation and condition.reply_limits)
                samples.setdefault(call.model, {}).setdefault(shape, request)
    return {model: list(shapes.values()) for model, shapes in samples.items()}
