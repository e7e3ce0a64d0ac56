"""check: a command, run on a copy of what the agent left, gives the score."""

from contextlib import suppress

from dcf.episode.calls import Work
from dcf.episode.messages import Json, Reply
from dcf.episode.templates import render
from dcf.episode.user_code import MEND, CodeFailed
from dcf.files.text import parse_number, plain_number
from dcf.process.command import filled
from dcf.scorers.base import Item, Scorer, Scoring
from dcf.workspace.folders import Workspaces
from dcf.workspace.values import CheckResult, FolderChange


class CheckScorer(Scorer):
    own_settings = ("check",)

    @property
    def needs_target(self) -> bool:
        return False

    def targets(self, item: Item) -> list[str]:
        return ["" if item.target is None else str(item.target).strip()]

    async def score(self, scoring: Scoring) -> float:
        change = scoring.change or FolderChange()

        async def run(*_: object) -> Reply:
            folders = scoring.workspaces
            assert folders
            result = await self.run(folders, scoring.item, scoring.variables, change, scoring.reply)
            self.score_of(result, scoring.item)  # One that gives no score is not journalled.
            return Reply(check=result)

        work = Work(None, {"change": change.summary}, run, basis=scoring.reply)
        reply, _ = await scoring.call(scoring.occasion, work)
        return self.score_of(reply.check, scoring.item) if reply.check else self.settings.range[0]

    async def run(
        self, folders: Workspaces, item: Item, variables: Json, change: FolderChange, reply: str
    ) -> CheckResult:
        check, target = self.settings.check, self.settings.target
        assert check
        fields = {"id": item.id} | item.fields | ({target: item.target} if target else {})
        command = filled(check.command, str(variables["prompt"]), fields)
        keep = [render(pattern, "task.scorer.keep", variables) for pattern in check.keep]
        return await folders.check(item.id, change, reply, command, keep, check.timeout)

    def score_of(self, result: CheckResult, item: Item) -> float:
        low, high = self.settings.range
        if result.status is None or result.credit is None:
            return high if result.status == 0 else low
        with suppress(ValueError):
            if low <= (credit := parse_number(result.credit)) <= high:
                return credit
        raise CodeFailed(
            f"On item '{item.id}', the check wrote {result.credit!r} to $DCF_SCORE, which takes a "
            f"number from {plain_number(low)} to {plain_number(high)}. {MEND}"
        )
