"""A user's aids, tools and stages, recorded as steps that can be taken again without their code.

The code runs once, and its steps are journalled with its result. The episode is then played from
those steps, live as in any replay, so the two cannot differ.
"""

import asyncio
import contextlib
import copy
import inspect
import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

from pydantic import Field, JsonValue

from dcf.episode.calls import Work
from dcf.episode.conversation import Conversation, Proposal
from dcf.episode.messages import Json, Reply, Trace, as_messages, text_of
from dcf.episode.sequence import Budget, CallSequence, OutOfCalls
from dcf.episode.settings import Sampling
from dcf.episode.stage import Context, Messages, Models, Stage
from dcf.episode.templates import TemplateFailed
from dcf.episode.user_code import DEFAULT_BUDGET, MEND, CodeFailed, call_user_code
from dcf.files.spec import Integer, Name

_SIDE_BY_SIDE = (
    "one context makes one call at a time. For calls side by side, give each its own: "
    "context.branch('a').decide(...)."
)
DRAFT_STEP = 1


class _Stopping(BaseException):
    """Carries a cap or an outage through the user's code, which must not take it for a result."""


async def replay(trace: Trace, sequence: CallSequence, draft: Proposal, limit: int) -> list[Any]:
    """What each step gave. The context and the draft count as steps 0 and 1."""
    sequence.budget = Budget(limit, trace.calls)
    made: list[Any] = [Context(sequence, draft), draft]
    for step in trace.steps:
        made.append(None)
        with contextlib.suppress(OutOfCalls):
            made[-1] = await _take(step, made)
    return made


async def _take(step: Json, made: Sequence[Any]) -> Any:
    context, given = made[step["on"]], dict(step["given"])
    if step["do"] == "branch":
        return context.branch(**given)
    given |= {name: made[given[name]] for name in ("after", "proposal") if name in given}
    if "about" in given:
        given["about"] = [made[index] for index in given["about"]]
    method = {"ask": context.ask, "decide": context.decide, "aid": context.aid}[step["do"]]
    return await method(**given)


class Recorder:
    """Runs a user's code once, within its budget and time limit, and notes each step."""

    def __init__(
        self,
        sequence: CallSequence,
        draft: Proposal,
        limit: int,
        seconds: float | None,
        decides: bool,
    ) -> None:
        self.clock = asyncio.timeout(seconds)
        self.decides = decides
        self._seconds = seconds
        self._budget = Budget(limit)
        sharing = sequence.sharing and sequence.sharing.apart()
        self._sequence = replace(
            sequence, entries={}, branches=[], budget=self._budget, sharing=sharing
        )
        self._made: list[Any] = [Context(self._sequence, draft), draft]
        self._steps: list[Json] = []
        self._in_flight: dict[int, asyncio.Task[Any]] = {}
        self._stop: Exception | None = None
        self._ended = False
        self.context = _Recording(self, 0, self._sequence, draft)

    async def run(self, code: Any) -> tuple[Any, Trace]:
        """The code's result and its trace. Past its budget, the result is None."""
        try:
            result = await code
        except (OutOfCalls, _Stopping, BaseExceptionGroup) as error:
            if isinstance(error, BaseExceptionGroup) and error.split((OutOfCalls, _Stopping))[1]:
                raise
            result = None
        except asyncio.CancelledError:
            for task in self._in_flight.values():
                task.cancel()
            raise
        finally:
            # Calls that the code left behind are paid for too.
            self._ended = True
            await asyncio.gather(*self._in_flight.values(), return_exceptions=True)
        if self._stop:
            raise self._stop
        trace = Trace(steps=tuple(self._steps), calls=tuple(sorted(self._budget.used)))
        return result, trace if self._steps else Trace()

    def index(self, proposal: Any) -> int:
        for index, made in enumerate(self._made):
            if made is proposal and isinstance(made, Proposal):
                return index
        raise TypeError(f"{proposal!r:.80} is neither the draft nor a result of context.decide")

    def branch(self, on: int, name: str) -> "_Recording":
        index = self._note(on, "branch", {"name": name})
        self._made[index] = branch = self._made[on].branch(name)
        return _Recording(self, index, branch._sequence, self._made[DRAFT_STEP])

    async def call(self, on: int, verb: str, given: Json) -> Any:
        index = self._note(on, verb, given)
        self._note_overlap(on)
        self._in_flight[on] = task = asyncio.create_task(self._call(on, index))
        self._set_clock(None)
        return await asyncio.shield(task)

    def _note_overlap(self, on: int) -> None:
        """At a branch's first call, note whether another from its parent is waiting for one."""
        busy = {each for other in self._in_flight for each in self._lineage(other)}
        for branch in self._lineage(on):
            step = self._steps[branch - 2]
            siblings = (n for n in busy - {branch} if self._steps[n - 2]["on"] == step["on"])
            step["given"].setdefault("is_beside_the_last", any(siblings))

    def _lineage(self, context: int) -> list[int]:
        """The steps that made a branch, and the branches that it lies within."""
        return [context, *self._lineage(self._steps[context - 2]["on"])] if context else []

    async def _call(self, on: int, index: int) -> Any:
        try:
            self._made[index] = await _take(self._steps[index - 2], self._made)
        except Exception as error:
            self._stop = self._stop or error
            raise _Stopping from None
        finally:
            del self._in_flight[on]
            if not self._in_flight and self._seconds:
                self._set_clock(asyncio.get_running_loop().time() + self._seconds)
        return self._made[index]

    def _note(self, on: int, verb: str, given: Json) -> int:
        if self._ended or self._stop:
            raise _Stopping
        if on in self._in_flight:
            raise RuntimeError(_SIDE_BY_SIDE)
        stated = {name: value for name, value in given.items() if value is not None}
        stated = json.loads(json.dumps(stated))  # As a replay will read it.
        self._steps.append(
            {"do": verb, "on": on, "given": self._sequence.setup.source.cleaned(stated)}
        )
        self._made.append(None)
        return len(self._made) - 1

    def _set_clock(self, deadline: float | None) -> None:
        """Stop or restart the time limit, since waiting for a model is not the code's own time."""
        if not self._ended and not self.clock.expired():
            self.clock.reschedule(deadline)


class _Recording(Context):
    """The context that a user's code is given."""

    def __init__(
        self, recorder: Recorder, index: int, sequence: CallSequence, draft: Proposal
    ) -> None:
        super().__init__(sequence, draft)
        self._recorder = recorder
        self._index = index

    @property
    def view(self) -> Any:
        return copy.deepcopy(super().view)

    def branch(self, name: str, is_beside_the_last: bool = False) -> Context:
        return self._recorder.branch(self._index, str(name))

    async def ask(self, messages: Messages, **given: Any) -> str:
        turns = [message.as_json() for message in as_messages(messages)]
        text: str = await self._call("ask", {"messages": turns, **given})
        return text

    async def decide(self, note: str | None = None, **given: Any) -> Proposal | None:
        if not self._recorder.decides:
            raise TypeError("only a stage may call context.decide. Use context.ask")
        if not isinstance(note, str | None):
            raise TypeError("a note is text")
        proposal: Proposal | None = await self._call("decide", {"note": note, **given})
        return proposal

    async def aid(self, name: str, proposal: Proposal) -> str:
        given = {"name": name, "proposal": self._recorder.index(proposal)}
        text: str = await self._recorder.call(self._index, "aid", given)
        return text

    async def _call(self, verb: str, given: Json) -> Any:
        """Check a call here, where an error can still name the user's line, and then make it."""
        index = self._recorder.index
        known = {"role", "model", "sampling", "about"}
        known |= {"messages", "whole"} if verb == "ask" else {"note", "after", "shown"}
        if given.keys() - known or not isinstance(given.get("role"), str):
            raise TypeError(
                f"context.{verb} needs role='...', and takes {', '.join(sorted(known))}"
            )
        if not isinstance(given.get("model"), str | None):
            raise TypeError("a model is given by its name")
        if sampling := given.get("sampling"):
            given["sampling"] = Sampling.model_validate(sampling).model_dump(exclude_unset=True)
        if given.get("after") is not None:
            given["after"] = index(given["after"])
        given["about"] = [index(proposal) for proposal in given.get("about", ())] or None
        return await self._recorder.call(self._index, verb, given)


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

    work = Work(name, _given(decision), run, budget, basis=sequence.setup.script.progress(view))
    reply, _ = await sequence.call(work, kind)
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

    messages, change = draft.conversation.messages, draft.conversation.change
    work = Work(
        name,
        _given(draft.decision),
        run,
        budget=settings.calls,
        models=settings.models,
        decides=True,
        basis=[[message.content for message in messages], change and change.summary],
    )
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
