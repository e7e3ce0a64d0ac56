"""A user's aids, tools and stages, as the episode meets them."""

import copy
import inspect
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

from pydantic import Field, JsonValue

from dcf.episode.calls import Work
from dcf.episode.conversation import Conversation, Proposal
from dcf.episode.messages import Json, Reply, Trace, text_of
from dcf.episode.sequence import CallSequence
from dcf.episode.stage import Models, Stage
from dcf.episode.templates import TemplateFailed
from dcf.episode.trace import Recorder, replay
from dcf.episode.user_code import DEFAULT_BUDGET, MEND, CodeFailed, call_user_code
from dcf.files.spec import Integer, Name


class OwnStage(Stage):
    """An async function or a `dcf.Stage`, named under `extensions`."""

    name: Name
    calls: Annotated[Integer, Field(ge=0, le=1000)] = DEFAULT_BUDGET
    """Its budget of model calls for one decision. Past that, it fails."""
    models: Models = ()
    """Other models that it calls, so that they are checked and priced before the run."""
    settings: dict[str, JsonValue] = {}
    """All other keys. They are the fields of a `dcf.Stage`."""

    @property
    def templates(self) -> set[str]:
        return {"proposal"}

    def configured(self, code: Any) -> Any:
        return code(**self.settings) if isinstance(code, type) else code


def takes_context(method: Callable[..., Any]) -> bool:
    return "context" in inspect.signature(method).parameters


async def consult(sequence: CallSequence, name: str, view: Any, decision: Any) -> str:
    """An aid's text, or a tool's answer."""
    inner, budget = sequence.within(name), sequence.setup.budgets.get(name, 0)
    draft = Proposal.pending(Conversation((), view))
    kind, verb = ("aid", "show") if decision.is_move else ("tool", "use")

    async def run(extension: Any, seconds: float | None) -> Reply:
        recorder = Recorder(inner, draft, budget, seconds, decides=False)
        method = getattr(extension, verb)
        context = {"context": recorder.context} if takes_context(method) else {}
        # Copies, so that an extension cannot alter the environment or the history.
        given = copy.deepcopy((view, decision))
        code = call_user_code(f"extension:{name}", recorder.clock, method, *given, **context)
        text, trace = await _result(recorder, code, text_of, name, decision)
        return Reply(text=text or "", trace=trace)

    reply, _ = await sequence.call(Work(name, _given(decision), run, budget), kind)
    await replay(reply.trace, inner, draft, budget)
    return reply.text


async def own_stage(settings: OwnStage, sequence: CallSequence, draft: Proposal) -> Proposal | None:
    name, inner = settings.name, sequence.within(settings.name)

    async def run(code: Any, seconds: float | None) -> Reply:
        stage = settings.configured(code)
        worded = replace(inner, wording=getattr(stage, "wording", {}))
        recorder = Recorder(worded, draft, settings.calls, seconds, decides=True)
        if not inspect.iscoroutinefunction(stage):
            stage = stage.__call__
        guarded = stage if draft.decision else partial(_on_no_decision, stage)
        call = call_user_code(f"extension:{name}", recorder.clock, guarded, recorder.context, draft)
        result, trace = await _result(recorder, call, recorder.index, name, draft.decision)
        return Reply(trace=Trace(steps=trace.steps, calls=trace.calls, result=result))

    given = _given(draft.decision)
    work = Work(name, given, run, budget=settings.calls, models=settings.models, decides=True)
    reply, _ = await sequence.call(work, "stage")
    made = await replay(reply.trace, inner, draft, settings.calls)
    proposal: Proposal | None = None if reply.trace.result is None else made[reply.trace.result]
    return proposal


async def _on_no_decision(stage: Any, context: Any, draft: Proposal) -> Any:
    """Run a stage on an invalid draft. If it trips over that, it fails and the run goes on."""
    with suppress(AttributeError, TypeError, TemplateFailed):
        return await stage(context, draft)


def _given(decision: Any) -> Json:
    return {"decision": decision and decision.model_dump(mode="json", exclude_defaults=True)}


async def _result(
    recorder: Recorder, code: Any, convert: Callable[[Any], Any], name: str, decision: Any
) -> tuple[Any, Trace]:
    try:
        result, trace = await recorder.run(code)
        try:
            return None if result is None else convert(result), trace
        except TypeError as error:
            raise CodeFailed(f"extension:{name} gave a wrong result: {error}") from None
    except CodeFailed as failure:
        raise CodeFailed(f"{failure}\nIt was given {decision!r:.400}\n{MEND}") from None
