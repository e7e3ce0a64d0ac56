"""What is kept of an episode on an item."""

from urllib.parse import quote

from dcf.episode.records import Case, StageRun, Trajectory


class ItemTrajectory(Trajectory):
    item: str
    answer: str | None = None
    """The final answer, or None if the reply held none."""
    guessed: bool | None = False
    """Whether the last possible answer was taken for want of a stated one. None if unknown."""
    reply: str | None = None
    """The whole reply, where a judge scores an outcome or a preference."""
    unanswered: tuple[str, ...] = ()
    """The outcomes whose scorers found no answer in it."""
    preferences: dict[str, tuple[int, ...]] = {}
    """Against each other condition, the judge's choice in each order: 1, -1 or 0 for a tie."""

    def preference(self, other: str) -> int:
        first, *rest = self.preferences[other]
        return first if all(each == first for each in rest) else 0

    @property
    def reading(self) -> str:
        if self.answer is None:
            return "missing"
        return {True: "guessed", False: "stated", None: "unknown"}[self.guessed]

    @property
    def case(self) -> Case:
        return case_of(self.item)

    @property
    def scores_in_turn(self) -> tuple[float | None, ...]:
        """The draft's score, and then that after each stage. A preference scores only the last."""
        return *(self.stage_scores or [None] * len(self.stages)), self.utility

    def gain(self, stage: StageRun) -> float:
        index = self.stages.index(stage)
        before, after = self.scores_in_turn[index : index + 2]
        return 0 if before is None or after is None else after - before

    def outcome(self, stage: StageRun) -> str:
        gain = self.gain(stage)
        if stage.changed and not self.stage_scores:
            return "changed"
        if abs(gain) <= 1e-9:
            return "kept"
        return "mended" if gain > 0 else "spoiled"


def case_of(item: str) -> Case:
    """An item's id, quoted so that it can stand in a place."""
    return (quote(item, safe=""),)
