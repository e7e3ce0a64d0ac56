"""Whether an agent's bad runs are its own doing, or that of its set-up or its provider."""

from dataclasses import dataclass, field

from dcf.episode.messages import AgentFailure, Reply
from dcf.errors import RunStopped

IN_A_ROW = 5
_ENDINGS: dict[AgentFailure | None, str] = {
    "exit": "exited with an error",
    "no_output": "printed nothing",
    "time_limit": "ran out of time",
    "call_budget": "used up its budget of calls",
    "too_much_output": "printed too much",
}


@dataclass(frozen=True)
class FinishedRun:
    reply: Reply
    refusal: str | None
    """The provider's words, if it refused the run's last call."""
    is_explained: bool
    """The refusal was for the request's length, so it says nothing of other requests."""


@dataclass
class Standing:
    """Of one agent on one model. A bad run is in doubt until a good one clears it."""

    name: str
    has_worked: bool
    first_failures: int
    running: int = 0
    cleared: dict[str, Reply] = field(default_factory=dict)
    _doubtful: dict[str, FinishedRun] = field(default_factory=dict)

    @property
    def looks_broken(self) -> bool:
        return not self.has_worked and len(self._doubtful) >= self.first_failures

    def counts(self, place: str, outcome: FinishedRun) -> bool:
        """Notes a run, and says whether it can be scored now."""
        assert outcome.reply.agent
        if not (outcome.reply.agent.failure or outcome.refusal):
            self.has_worked = True
            self._clear()
        elif not self.has_worked or (outcome.refusal and not outcome.is_explained):
            self._doubtful[place] = outcome
        return place not in self._doubtful

    def conclude(self) -> None:
        """No more runs will come to clear those in doubt."""
        count = len(self._doubtful)
        if not count or (self.has_worked and count < IN_A_ROW):
            return self._clear()
        first = next(iter(self._doubtful.values()))
        report = first.reply.agent
        assert report
        what = (
            f"The provider refused its last call: {first.refusal}"
            if first.refusal
            else f"The first {_ENDINGS[report.failure]}. Its standard error:\n"
            f"{report.stderr[-1500:] or '(nothing)'}"
        )
        raise RunStopped(
            f"{self.name} failed in all of its {'last' if self.has_worked else 'first'} {count} "
            f"runs, so none was scored. {what}\n"
            "If you mend the agent, resume with --allow-deviations, which records the change."
        )

    def _clear(self) -> None:
        self.cleared |= {place: each.reply for place, each in self._doubtful.items()}
        self._doubtful.clear()
