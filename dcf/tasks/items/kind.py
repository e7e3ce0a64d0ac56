"""A file of items as a kind of task: reading it for a run, and writing it out again."""

import base64
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import count
from pathlib import Path, PurePosixPath
from typing import Any

from dcf.episode.messages import Json
from dcf.episode.task import Task
from dcf.episode.templates import variables_in
from dcf.errors import InputError
from dcf.files.digest import digest
from dcf.files.document import ROOT, Document
from dcf.files.spec import Problem, refusal
from dcf.protocol.code import SourceFile
from dcf.protocol.file import ContrastEntry, ProtocolFile, ResolvedTask
from dcf.protocol.metrics import COSTS, OF_TRAFFIC, PREFERENCE, SCORES
from dcf.protocol.schema import Contrast, Materials, Protocol, TaskKind, WrittenTask
from dcf.scorers import SCORERS, scorer_of
from dcf.scorers.base import Item
from dcf.scorers.function import SCORER, check_function, extension_of
from dcf.tasks.items.checks import check_items, has_agents, item_problems, item_templates
from dcf.tasks.items.condition_files import unread_files, variants_of
from dcf.tasks.items.item_set import load_items, place_in_draw, unsent_images, with_sites
from dcf.tasks.items.settings import ItemMaterials, ItemSet, ItemSettings, ItemSetup, settings_of
from dcf.tasks.items.task import ItemTask
from dcf.workspace.marks import added_texts


class ItemFile(ProtocolFile):
    def task_problems(self) -> Iterable[Problem]:
        if self.task_settings is None:
            return [Problem(("task",), "give at least `items`, `prompt` and `scorer`.")]
        return item_problems(self)

    @property
    def default_metric(self) -> str:
        task: ItemSettings | None = self.task_settings
        return PREFERENCE if task and task.preference and task.scorer == PREFERENCE else "score"

    def resolved_contrasts(self) -> list[Contrast]:
        """The contrasts, and those in preference that the protocol implies and does not name."""
        contrasts = super().resolved_contrasts()
        if not (contrasts and self.task_settings.preference):
            return contrasts
        first, *others = self.condition_names()
        implied: list[tuple[str, str]] = []
        if not (named := [each for each in contrasts if each.metric == PREFERENCE]):
            implied = list(dict.fromkeys(each.sides for each in contrasts if each.sides))
        compared = {name for sides in (*implied, *(c.weights for c in named)) for name in sides}
        if self.default_metric == PREFERENCE or not compared:
            # With no scorer, a condition that met no other would have no score.
            lone = [name for name in others if name not in compared]
            implied += [(name, first) for name in lone or others[: first not in compared]]
        entries = (ContrastEntry(compare=" - ".join(pair), metric=PREFERENCE) for pair in implied)
        return [*contrasts, *map(self.resolved_contrast, entries)]

    def resolved_task(self, document: Document, warn: Callable[[str], None]) -> ResolvedTask:
        settings: ItemSettings = self.task_settings
        path = _items_path(settings, document)
        own = [source for place, source, _ in item_templates(self) if place[0] != "prompts"]
        wanted = {name for source in own for name in variables_in(source)}
        task, numbered = load_items(settings, path, self.seed, wanted)
        items = tuple(item for _, item in numbered)
        mistakes = check_items(self, document, task, path, numbered)
        functions = _scoring_functions(settings, document)
        sites = None
        if task.workspace:
            study = document.folder(("task", "workspace")).absolute()
            task, sites = with_sites(task, study, path, numbered, variants_of(self, document))
            for text in unread_files(self, sites):
                warn(text)
        if not has_agents(self):
            for text in unsent_images(task, items[0]):
                warn(text)
        imports = {k: v for each in functions.values() for k, v in each.imports().items()}
        scorers = map(scorer_of, (task, *task.other_scorers()))
        return ResolvedTask(
            setup=ItemSetup(task=task),
            materials=ItemMaterials(
                items=items,
                scorer_imports=imports if functions else None,
                added_texts=added_texts(sites) if sites else {},
            ),
            templates=("empty_reply", *(name for each in scorers for name in each.wording)),
            sources=functions,
            sites=sites,
            mistakes=mistakes,
        )


class ItemKind(TaskKind):
    """Your own items, in place of the machine."""

    key = "task"
    settings = ItemSettings
    base = ROOT / "items/base.yaml"
    file = ItemFile
    setup = ItemSetup
    materials = ItemMaterials
    analysis = "dcf.tasks.items.analysis:ItemAnalysis"
    panels = "dcf.tasks.items.report:ItemPanels"
    noun = "items"
    own_settings = ("simulated.accuracy", "simulated.mend", "simulated.spoil")

    @cached_property
    def wording(self) -> dict[str, str]:
        own = {n: text.strip() for each in SCORERS.values() for n, text in each.wording.items()}
        return super().wording | own

    def owns(self, metric: str) -> bool:
        return not (metric in (*SCORES, *COSTS) or OF_TRAFFIC.fullmatch(metric))

    def prepare(
        self, protocol: Protocol, materials: Materials, extensions: Json, blocks: int
    ) -> Materials:
        for name, reference in _scorers(settings_of(protocol)).items():
            if extension_of(name) in extensions:
                check_function(extensions[extension_of(name)], reference)
        return materials

    def written(
        self, protocol: Protocol, materials: ItemMaterials, code: Mapping[str, str], folder: str
    ) -> WrittenTask:
        task = settings_of(protocol)
        rows = list(_rows(task, materials.items, task.seed_or(protocol.seed)))
        images: dict[str, bytes] = {}
        lines = []
        for row in rows:
            paths = {name: _as_paths(row[name], images) for name in task.images if name in row}
            lines.append(json.dumps(row | paths, ensure_ascii=False) + "\n")
        # The stem stays, since a sweep knows a sample by its file's name.
        name = f"{PurePosixPath(task.items).stem}.jsonl"
        files = {name: "".join(lines).encode()} | images
        settings = task.model_dump(
            mode="json", include=set(ItemSettings.model_fields), exclude_defaults=True
        )
        if task.workspace:
            settings["sandbox"] = task.sandbox
        if settings.pop("skip", None) and not task.id and "id" not in task.field_names:
            settings["skip"] = [name for name in task.skip if int(name) <= len(rows)]
        for metric, outcome in settings.get("outcomes", {}).items():
            if extension_of(metric) in code:
                outcome["scorer"] = code[extension_of(metric)]
        if task.preference and not settings["preference"]:
            settings["preference"] = True
        start = f"a clone of the repository, as '{task.workspace}'," if task.commit else None
        needed = [start or task.workspace, task.check.files if task.check else None, task.solution]
        return WrittenTask(
            settings | {"items": folder + name, "scorer": code.get(SCORER, task.scorer)},
            {folder + path: content for path, content in files.items()},
            tuple(filter(None, needed)),
        )

    def task(self, protocol: Protocol, materials: ItemMaterials) -> Task:
        return ItemTask(protocol, materials.items)


ITEMS = ItemKind()


def _items_path(settings: ItemSettings, document: Document) -> Path:
    location = ("task", "items")
    path = document.folder(location) / Path(settings.items.replace("\\", "/")).expanduser()
    if not path.is_file():
        raise refusal(document, [Problem(location, f"{path} is no file. Check the path.")])
    return path


def _scorers(settings: ItemSettings) -> dict[str, str]:
    """Each scorer by the name of its outcome, which is empty for the main one."""
    return {"": settings.scorer} | {each.name: each.scorer for each in settings.other_scorers()}


def _scoring_functions(settings: ItemSettings, document: Document) -> dict[str, SourceFile]:
    functions = {}
    for name, scorer in _scorers(settings).items():
        location = ("task", "outcomes", name) if name else ("task", "scorer")
        try:
            if scorer not in SCORERS:
                functions[extension_of(name)] = SourceFile(scorer, document.folder(location))
        except InputError as error:
            raise refusal(document, [Problem(location, str(error))]) from None
    return functions


def _rows(task: ItemSet, items: Sequence[Item], seed: int) -> Iterator[Json]:
    """The rows of a file from which the same items are drawn again.

    A run stores only the items of its sample, yet its hash covers their positions and the names of
    all the file's fields. Filler rows, which are never drawn, restore both.
    """
    rows = {item.id: dict(item.fields) for item in items}
    if task.target:
        for item in items:
            rows[item.id][task.target] = item.target
    filler = dict.fromkeys(task.field_names) | rows[items[0].id]
    if not task.id and "id" not in task.field_names:  # An item is named by its position.
        for position in range(1, int(items[-1].id) + 1):
            yield rows.get(str(position), filler)
        return
    yield from rows.values()
    if set(task.field_names) - {name for item in items for name in item.fields}:
        last = max(place_in_draw(seed, item.id) for item in items)
        names = (f"not-drawn-{number}" for number in count(1))
        yield filler | {task.id or "id": next(n for n in names if place_in_draw(seed, n) > last)}


def _as_paths(value: Any, images: dict[str, bytes]) -> Any:
    """A field with each image that came from a file put in `images`, and named by its path.

    Left in the field, such an image would be hashed in another form.
    """
    if isinstance(value, list):
        return [_as_paths(each, images) for each in value]
    if not isinstance(value, str):
        return value
    kind, _, data = value.removeprefix("data:image/").partition(";base64,")
    name = f"images/{digest(value)[:16]}.{kind if kind.isalpha() else 'image'}"
    images[name] = base64.b64decode(data)
    return name
