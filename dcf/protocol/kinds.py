"""A kind of task, such as the machine or a file of items, and the registry of them.

Code outside `dcf.tasks` asks a protocol's `kind`, and never asks which kind that is.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, ClassVar, Self

from dcf.episode.messages import Json
from dcf.episode.task import Task
from dcf.files.bundled import ROOT
from dcf.files.document import Document, read_document
from dcf.files.spec import Frozen, Problem, Spec
from dcf.protocol.code import SourceFile
from dcf.stages import STAGE_WORDING
from dcf.workspace.values import Folders, Sites

if TYPE_CHECKING:
    from dcf.protocol.file import ProtocolFile
    from dcf.protocol.loader import LoadedProtocol
    from dcf.protocol.schema import Protocol

REGISTERED = ["dcf.tasks.machine.kind:MACHINE", "dcf.tasks.items.kind:ITEMS"]
"""The first is that of a protocol which names none."""


class Setup(Spec):
    """A kind's part of a resolved protocol. Its fields are stored among the protocol's own."""

    unhashed: ClassVar[Json] = {}
    of_the_scorer: ClassVar[tuple[str, ...]] = ()
    """The paths of the settings that may be mended in mid-run, as a scorer's code may."""

    def replacing(self, other: Self) -> tuple[str, str] | None:
        """What to call the other and this one, if they are too unlike to compare part by part."""
        return None

    def unseeded(self) -> Self:
        """Without what follows from a seed."""
        return self

    def drawn_by(self, seed: int) -> Self:
        """With its draws held to this seed, whatever the protocol's becomes."""
        return self


class Materials(Frozen):
    """What a run stores beside its protocol, so that it can be replayed with no other file."""

    def hashed(self) -> Json:
        """Its part of the run's hash."""
        return {"tools": {}, "environments": []}

    def damage(self, protocol: "Protocol", thorough: bool) -> str | None:
        """How they differ from what the protocol gives. A thorough check may take long."""
        return None

    def covering(
        self, protocol: "Protocol", blocks: int, check: Callable[[], None] = lambda: None
    ) -> Self:
        """With whatever they lack for so many blocks. `check` may raise, to stop a long wait."""
        return self

    def continuing(self, stored: Self) -> Self:
        """Those with which a stored run goes on. Raises ValueError if it cannot."""
        return self

    def scorer_code(self, protocol: "Protocol") -> dict[str, str]:
        """The SHA-256 of any code that scoring runs, by name."""
        return {}

    def scoring_model(self, protocol: "Protocol") -> str | None:
        return None


@dataclass(frozen=True)
class Resolved:
    """What a kind makes of a protocol file."""

    setup: Setup
    materials: Materials = field(default_factory=Materials)
    templates: Collection[str] = ()
    """Those in use beside the stages' own. No others enter the hash."""
    sources: Mapping[str, SourceFile] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    sites: Sites | None = None
    """Where agents work in folders."""


@dataclass(frozen=True)
class Starter:
    """What `dcf init` writes."""

    text: str
    beside: Mapping[Path, str] = field(default_factory=dict)
    remark: str = ""


@dataclass(frozen=True)
class WrittenTask:
    """A run's task as files again."""

    settings: Json
    """What stands under the kind's key."""
    files: dict[str, bytes] = field(default_factory=dict)
    folders: tuple[str, ...] = ()
    """Those that it needs, and that no run stores."""


class TaskKind(ABC):
    key: ClassVar[str]
    """The protocol's key that chooses this kind, and holds its settings."""
    settings: ClassVar[Any]
    """The type of what is written under that key."""
    setup: ClassVar[type[Setup]]
    materials: ClassVar[type[Materials]] = Materials
    base: ClassVar[Path] = ROOT / "items/base.yaml"
    """The settings and wording that its protocols start from."""
    own_file: ClassVar[type[Spec] | None] = None
    """The type of a file that its key can name, for `dcf schema`."""
    inherits: ClassVar[bool] = True
    """Whether its settings merge with those of the file that a protocol extends."""
    margin: ClassVar[float | None] = None
    """For a protocol that gives none."""
    analysis: ClassVar[str]
    panels: ClassVar[str]
    """These two name its classes for analysis and reports, which load only when they are used."""
    noun: ClassVar[str]
    """As in "a setting of the machine"."""
    own_settings: ClassVar[Collection[str]] = ()
    """Those of a protocol's or a condition's settings that not every kind reads."""
    metrics: ClassVar[Collection[str]] = ()
    """Beside the score and the spends."""
    aids: ClassVar[Collection[str]] = ()
    starters: ClassVar[Mapping[str, Callable[[Path, Path | None], Starter]]] = {}
    """By the flag of `dcf init`. Each takes the folder, and any file of the user's."""

    @cached_property
    def wording(self) -> dict[str, str]:
        """Every standard template."""
        texts = STAGE_WORDING | read_document(self.base).data["prompts"]
        return {name: text.strip() for name, text in texts.items()}

    def spelt_out(self, settings: Any) -> Any:
        """What is written under its key, with any name replaced by the settings that it means."""
        return settings

    def misplaced(self, data: Json) -> str | None:
        """What to do, if a file given as a protocol is another of this kind's files."""
        return None

    def check_own_file(self, reference: str) -> str | None:
        """For `dcf validate`: a sentence on such a file, or None if this is no such file."""
        return None

    def problems(self, file: "ProtocolFile") -> Iterable[Problem]:
        return ()

    @abstractmethod
    def resolve(self, file: "ProtocolFile", document: Document) -> Resolved: ...

    def prepare(self, loaded: "LoadedProtocol", extensions: Json, blocks: int) -> Materials:
        """The materials for so many blocks. `extensions` holds the code that is loaded."""
        return loaded.materials

    def written(
        self, protocol: "Protocol", materials: Any, extensions: Mapping[str, str]
    ) -> WrittenTask:
        """For `dcf unpack`. `extensions` gives each as `file.py:name`."""
        return WrittenTask(protocol.setup.model_dump(mode="json").get(self.key, {}))

    async def trial(self, loaded: "LoadedProtocol", folders: Folders) -> list[str]:
        """For `dcf validate`: what the checks make of the untouched folders."""
        return []

    @abstractmethod
    def task(self, protocol: "Protocol", materials: Any) -> Task: ...


def kinds() -> list[TaskKind]:
    return [resolve_name(name) for name in REGISTERED]


def kind_of(keys: Collection[str]) -> TaskKind:
    """The kind that a protocol file with these keys chooses."""
    default, *others = kinds()
    return next((kind for kind in others if kind.key in keys), default)
