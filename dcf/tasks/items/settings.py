"""The items' part of a protocol, and of a run."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, ClassVar, Self

from pydantic import AfterValidator, Field, WithJsonSchema, model_validator

from dcf.episode.messages import Json
from dcf.files.digest import digest
from dcf.files.spec import Count, Integer, Name, Number, OneOrMany, Pattern, Spec, shorthand
from dcf.protocol.metrics import PREFERENCE, Outcome
from dcf.protocol.schema import Materials, Protocol, Setup
from dcf.scorers import SCORERS
from dcf.scorers.base import Check, Item, ScorerSettings
from dcf.scorers.function import extension_of
from dcf.stages import Switch
from dcf.workspace.marks import AddedText

_MOST_OUTCOMES = 20


def _ascending(ends: tuple[float, float]) -> tuple[float, float]:
    if ends[0] >= ends[1]:
        raise ValueError("give the lowest score and then the highest, as in [0, 10].")
    return ends


Range = Annotated[tuple[Number, Number], AfterValidator(_ascending)]
ScorerName = Annotated[str, WithJsonSchema({"type": ["string", "object"]})]


class _WithScorer(Spec):
    @model_validator(mode="before")
    @classmethod
    def _scorer_in_one_place(cls, data: Any) -> Any:
        """Flatten `scorer: {check: ...}`, `scorer: {judge: ...}` and `judge: {model: ...}`."""
        if not isinstance(data, dict):
            return data
        if isinstance(scorer := data.get("scorer"), dict):
            if "judge" in scorer:
                data = data | {"scorer": "judge"} | scorer
            if "check" in scorer:
                check = {"command" if key == "check" else key: scorer[key] for key in scorer}
                data = data | {"scorer": "check", "check": check}
        if isinstance(judge := data.get("judge"), dict):
            rest = {key: value for key, value in judge.items() if key != "model"}
            data = data | {"judge": judge.get("model")} | rest
        return data


class OutcomeSettings(_WithScorer):
    """A further score, with the keys that the task's own scorer has."""

    scorer: ScorerName = ""
    """Leave it out to describe an outcome that another function or check returns."""
    target: str | None = None
    """The field to score by. By default the task's own."""
    answer: Pattern | None = None
    range: Range | None = None
    """By default 0 to 1, except that a function or a check may then give any number."""
    lower_is_better: bool = False
    choices: Annotated[tuple[str, ...], Field(max_length=100), OneOrMany] = ()
    judge: str | None = None
    rubric: str = ""
    check: Check | None = None


class PreferenceSettings(Spec):
    judge: str | None = None
    """The model. By default the task's judge, or else the run's own model."""
    rubric: str = ""
    """A template that says what makes an answer the better one."""
    answer: Pattern | None = None
    """A regular expression for the part of a reply to compare. By default all of it is."""


class ItemSettings(_WithScorer):
    """A file of items, in place of the machine."""

    items: str
    """A JSON Lines, CSV or Parquet file."""
    prompt: str
    """A template over an item's fields."""
    system: str = ""
    images: Annotated[tuple[str, ...], OneOrMany] = ()
    """The fields that hold the paths or addresses of images. Paths start at the items' folder."""
    target: str | None = None
    """The field that holds the right answer. No prompt, stage or agent can reach it."""
    scorer: ScorerName = PREFERENCE
    """exact, contains, choice, number, math, judge, file.py:function, or {check: COMMAND}."""
    id: str | None = None
    """The field that names an item: `id` if there is one, and else its position."""
    cluster: str | None = None
    """A field whose items are not independent. The sample is then its values."""
    answer: Pattern | None = None
    """A regular expression. The answer is what its last match captures."""
    range: Range = (0, 1)
    """The lowest score and the highest."""
    sample: Count | None = None
    """Play only so many items, drawn at random."""
    seed: Integer | None = None
    """The seed of the sample and of the groups of `looks`. By default the protocol's."""
    choices: Annotated[tuple[str, ...], Field(max_length=100), OneOrMany] = ()
    """For `choice`: the options, or the field that holds each item's own."""
    judge: str | None = None
    """For `judge`: the model. By default the run's own."""
    rubric: str = ""
    """For `judge`: a template, which may use the target."""
    workspace: str | None = None
    """A template that names the folder in which an agent works, on a fresh copy each time."""
    commit: str | None = None
    """A field that names a commit of the workspace. The task starts from the commit's parent."""
    ignored: str | None = None
    """With `commit`, a field that lists the ignored files to take from the checkout."""
    network: bool = True
    """If false, an agent reaches only dcf's endpoint, and a check nothing. It needs the sandbox."""
    sandbox: bool | None = None
    """Run agents and checks under bubblewrap. By default they are, wherever that works."""
    solution: str | None = None
    """A template that names a folder to lay over the workspace, or a patch, that solves a task."""
    prove: bool = True
    """Try each check before any call. Turn it off if the agent must write the script or tests."""
    skip: Annotated[tuple[str, ...], OneOrMany] = ()
    """The ids of items to leave out."""
    check: Check | None = None
    """Usually written as `scorer: {check: COMMAND, files: FOLDER}`."""

    outcomes: Annotated[
        dict[Name, Annotated[OutcomeSettings, shorthand("scorer")]],
        Field(max_length=_MOST_OUTCOMES),
    ] = {}
    """Further scorers, by name. Each scores an episode's final reply."""
    preference: Annotated[PreferenceSettings | None, Switch] = None
    """A judge that compares the answers of two conditions, in both orders."""

    def other_scorers(self) -> Iterator[ScorerSettings]:
        """The settings of each outcome that has a scorer, and of the preference."""
        for name, each in self.outcomes.items():
            if not each.scorer:
                continue
            is_by_rubric = each.scorer == "judge" and each.rubric
            own = each.model_dump(exclude={"lower_is_better"}) | {
                "name": name,
                # A judge of tone, say, is not to be swayed by the right answer.
                "target": each.target or (None if is_by_rubric else self.target),
                "judge": each.judge or self.judge,
                "range": each.range or (0, 1),
                "is_bounded": bool(each.range),
            }
            yield ScorerSettings(**own)
        if self.preference:
            own = self.preference.model_dump() | {"judge": self.preference.judge or self.judge}
            yield ScorerSettings(**own, name=PREFERENCE, scorer=PREFERENCE, target=self.target)

    def seed_or(self, protocol_seed: int) -> int:
        return protocol_seed if self.seed is None else self.seed


class ItemSet(ItemSettings):
    """The settings as a run stores them."""

    sandbox: bool = False
    sha256: str
    """The digest of the items that are played. The file's name is no part of the hash."""
    field_names: tuple[str, ...]
    workspaces_sha256: str | None = None
    check_sha256: str | None = None


class ItemSetup(Setup):
    task: ItemSet
    unhashed: ClassVar[Json] = {"task": {"items", "skip"}}
    of_the_scorer: ClassVar[tuple[str, ...]] = (
        "task.check.",
        "task.check_sha256",
        "task.solution",
        "task.prove",
    )

    def unseeded(self) -> Self:
        # Which items a sample holds follows from the seed, so their file stands for them.
        if self.task.sample:
            return self._with(seed=None, sha256=self.task.items)
        return self._with(seed=None)

    def drawn_by(self, seed: int) -> Self:
        return self._with(seed=self.task.seed_or(seed))

    @property
    def default_metric(self) -> str:
        return PREFERENCE if self.task.scorer == PREFERENCE else "score"

    @property
    def has_preference(self) -> bool:
        return self.task.preference is not None

    def outcomes(self) -> dict[str, Outcome]:
        task, outcomes = self.task, {}
        for name, each in task.outcomes.items():
            is_own_code = each.scorer == "check" or each.scorer not in SCORERS
            outcomes[name] = Outcome(
                range=each.range or (None if is_own_code else (0, 1)),
                lower_is_better=each.lower_is_better,
            )
        return outcomes

    def _with(self, **changes: Any) -> Self:
        return self.model_copy(update={"task": self.task.model_copy(update=changes)})


class ItemMaterials(Materials):
    items: tuple[Item, ...] = ()
    scorer_imports: dict[str, str] | None = None
    """The SHA-256 of each file that a user's scorer imports from its own folder."""
    added_texts: dict[str, dict[str, AddedText]] = {}

    def added(self) -> Mapping[str, Mapping[str, AddedText]]:
        return self.added_texts

    def hashed(self) -> Json:
        # The protocol's hash covers the items. These empty parts are in every stored run's hash.
        return {"tools": {}, "environments": []}

    def damage(self, protocol: Protocol, thorough: bool) -> str | None:
        is_whole = settings_of(protocol).sha256 == items_digest(self.items)
        return None if is_whole else "the stored items do not match their hash."

    def scorer_code(self, protocol: Protocol) -> dict[str, str]:
        task, digests = settings_of(protocol), {}
        if task.check:
            digests["the check"] = digest([task.check.model_dump(), task.check_sha256, task.prove])
        elif task.check_sha256:
            digests["the outcomes' checks"] = task.check_sha256
        for name in protocol.extensions.keys() & map(extension_of, ["", *task.outcomes]):
            digests[name] = protocol.extensions[name].sha256
        if self.scorer_imports is not None:
            digests["what the scorer imports"] = digest(self.scorer_imports)
        return digests

    def scoring_models(self, protocol: Protocol) -> dict[str, str | None]:
        task = settings_of(protocol)
        others = {f"the judge of {each.name}": each.judge for each in task.other_scorers()}
        return {"the judge": task.judge} | others


def items_digest(items: Sequence[Item]) -> str:
    return digest([[item.id, item.fields, item.target, item.cluster] for item in items])


def settings_of(protocol: Protocol) -> ItemSet:
    assert isinstance(protocol.setup, ItemSetup)
    return protocol.setup.task
