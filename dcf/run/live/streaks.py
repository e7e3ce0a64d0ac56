"""Telling an agent that is broken from one that fails now and then."""

from dataclasses import dataclass, field

from dcf.episode.messages import ENDINGS, Reply
from dcf.episode.place import Place
from dcf.errors import RunStopped

IN_A_ROW = 5


@dataclass(frozen=True)
class FinishedRun:
    reply: Reply
    refusal: str | None
    """The provider's words, if it refused the run's last call."""
    is_explained: bool
    """The refusal was for the request's length or content, so it says nothing of other requests."""


@dataclass
class FailureStreak:
    """The latest bad runs of one agent on one model. Each is in doubt until a good one follows."""

    name: str
    has_worked: bool
    first_failures: int
    running: int = 0
    cleared: dict[Place, Reply] = field(default_factory=dict)
    _doubtful: dict[Place, FinishedRun] = field(default_factory=dict)

    @property
    def looks_broken(self) -> bool:
        return not self.has_worked and len(self._doubtful) >= self.first_failures

    def counts(self, place: Place, outcome: FinishedRun) -> bool:
        """Note a run, and say whether it can be scored now."""
        assert outcome.reply.agent
        if outcome.reply.agent.has_worked and not outcome.refusal:
            self.has_worked = True
            self._clear()
        elif not self.has_worked or (outcome.refusal and not outcome.is_explained):
            self._doubtful[place] = outcome
        return place not in self._doubtful

    def conclude(self) -> None:
        """With no more runs to come, either score those in doubt or stop the study."""
        count = len(self._doubtful)
        if not count or (self.has_worked and count < IN_A_ROW):
            return self._clear()
        first = next(iter(self._doubtful.values()))
        report = first.reply.agent
        assert report
        if first.refusal:
            what = f"The provider refused its last call: {first.refusal}"
        else:
            errors = report.stderr[-1500:] or "(nothing)"
            what = f"The first {ENDINGS[report.failure]}. Its standard error:\n{errors}"
        raise RunStopped(
            f"{self.name} failed in all of its {'last' if self.has_worked else 'first'} {count} "
            f"runs, so none was scored. {what}\n"
            "If you mend the agent, resume with --allow-deviations, which records the change."
        )

    def _clear(self) -> None:
        self.cleared |= {place: each.reply for place, each in self._doubtful.items()}
        self._doubtful.clear()
