"""The items' part of a protocol, and of a run."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar, Self

from pydantic import AfterValidator, Field, WithJsonSchema, model_validator

from dcf.episode.messages import Json
from dcf.files.digest import digest
from dcf.files.spec import Count, Integer, Number, OneOrMany, Pattern, Spec
from dcf.protocol.schema import Materials, Protocol, Setup
from dcf.scorers.base import Check, Item
from dcf.scorers.function import SCORER
from dcf.workspace.marks import AddedText


def _ascending(ends: tuple[float, float]) -> tuple[float, float]:
    if ends[0] >= ends[1]:
        raise ValueError("give the lowest score and then the highest, as in [0, 10].")
    return ends


class ItemSettings(Spec):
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
    scorer: Annotated[str, WithJsonSchema({"type": ["string", "object"]})]
    """exact, contains, choice, number, math, judge, file.py:function, or {check: COMMAND}."""
    id: str | None = None
    """The field that names an item: `id` if there is one, and else its position."""
    cluster: str | None = None
    """A field whose items are not independent. The sample is then its values."""
    answer: Pattern | None = None
    """A regular expression. The answer is what its last match captures."""
    range: Annotated[tuple[Number, Number], AfterValidator(_ascending)] = (0, 1)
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

    def seed_or(self, protocol_seed: int) -> int:
        return protocol_seed if self.seed is None else self.seed

    def judge_or(self, run_model: str) -> str:
        return run_model if self.judge is None or self.judge == "self" else self.judge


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
        if SCORER in protocol.extensions:
            digests[SCORER] = protocol.extensions[SCORER].sha256
        if self.scorer_imports is not None:
            digests["what the scorer imports"] = digest(self.scorer_imports)
        return digests

    def scoring_model(self, protocol: Protocol) -> str | None:
        return settings_of(protocol).judge


def items_digest(items: Sequence[Item]) -> str:
    return digest([[item.id, item.fields, item.target, item.cluster] for item in items])


def settings_of(protocol: Protocol) -> ItemSet:
    assert isinstance(protocol.setup, ItemSetup)
    return protocol.setup.task
