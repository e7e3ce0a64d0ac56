"""A file of items as a kind of task."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import ClassVar

from dcf.episode.messages import Json
from dcf.episode.task import Task
from dcf.episode.templates import variables_in
from dcf.errors import InputError
from dcf.files.document import Document
from dcf.files.spec import Problem, located, refusal
from dcf.protocol.code import SourceFile
from dcf.protocol.file import ProtocolFile
from dcf.protocol.kinds import Materials, Resolved, TaskKind, WrittenTask
from dcf.protocol.loader import LoadedProtocol
from dcf.protocol.schema import Protocol
from dcf.scorers import SCORERS, scorer_of
from dcf.scorers.function import SCORER, check_function
from dcf.tasks.items.checks import (
    command_problems,
    item_problems,
    item_templates,
    path_problems,
    variable_problems,
)
from dcf.tasks.items.item_set import (
    check_templates,
    load_items,
    prompt_problems,
    target_problems,
    unsent_images,
)
from dcf.tasks.items.settings import ItemMaterials, ItemSettings, ItemSetup, settings_of
from dcf.tasks.items.sites import with_sites
from dcf.tasks.items.starter import items_starter, workspace_starter
from dcf.tasks.items.task import ItemTask
from dcf.tasks.items.writing import written_items
from dcf.workspace.values import Folders


class ItemKind(TaskKind):
    """Your own items, in place of the machine."""

    key = "task"
    settings = ItemSettings
    setup = ItemSetup
    materials = ItemMaterials
    analysis = "dcf.tasks.items.analysis.kind:ItemAnalysis"
    panels = "dcf.tasks.items.report.panels:ItemPanels"
    noun = "items"
    starters: ClassVar = {"task": items_starter, "workspace": workspace_starter}
    own_settings = ("simulated.accuracy", "simulated.mend", "simulated.spoil")

    @cached_property
    def wording(self) -> dict[str, str]:
        texts = (each for scorer in SCORERS.values() for each in scorer.wording.items())
        return super().wording | {name: text.strip() for name, text in texts}

    def problems(self, file: ProtocolFile) -> Iterable[Problem]:
        return item_problems(file)

    def resolve(self, file: ProtocolFile, document: Document) -> Resolved:
        settings: ItemSettings = file.task_settings
        path = (
            document.folder(("task", "items"))
            / Path(settings.items.replace("\\", "/")).expanduser()
        )
        if not path.is_file():
            raise refusal(
                document, [Problem(("task", "items"), f"{path} is no file. Check the path.")]
            )
        templates = list(item_templates(file))
        own = [each for each in templates if each[0][0] != "prompts"]
        wanted = {name for _, source, _ in own for name in variables_in(source)}
        task, items = load_items(settings, path, file.seed, wanted)
        if problems := [
            Problem(location, message)
            for location, source, name in templates
            for message in variable_problems(source, name, task)
        ] + list(command_problems(file, task, [item for _, item in items])):
            raise refusal(document, problems)
        instructions = {
            ".".join(map(str, location)): source
            for location, source, name in own
            if name not in ("task.prompt", "task.rubric", "when") and "{" in source
        }
        check_templates(task, path, items, instructions)
        unreachable = (
            Problem(location, message)
            for location, source, _ in templates
            for message in path_problems(source, task)
        )
        function = None if settings.scorer in SCORERS else _function(settings.scorer, document)
        has_agents = any(part.agent for _, part in file.condition_parts())
        sites = None
        if task.workspace:
            task, sites = with_sites(
                task, document.folder(("task", "workspace")).absolute(), path, items
            )
        if mistakes := [
            *located(document, unreachable),
            *target_problems(task, path, items),
            *prompt_problems(task, path, items, has_agents),
        ]:
            raise InputError("\n".join(mistakes))
        return Resolved(
            ItemSetup(task=task),
            ItemMaterials(
                items=tuple(item for _, item in items),
                scorer_imports=function.imports() if function else None,
            ),
            ("empty_reply", *scorer_of(task).wording),
            {SCORER: function} if function else {},
            () if has_agents else tuple(unsent_images(task, items[0][1])),
            sites,
        )

    def prepare(self, loaded: LoadedProtocol, extensions: Json, blocks: int) -> Materials:
        if SCORER in extensions:
            check_function(extensions[SCORER], settings_of(loaded.protocol).scorer)
        return loaded.materials

    def written(
        self, protocol: Protocol, materials: ItemMaterials, extensions: Mapping[str, str]
    ) -> WrittenTask:
        task = settings_of(protocol)
        function = None if task.scorer in SCORERS else extensions[SCORER]
        return written_items(task, materials.items, protocol.seed, function)

    async def trial(self, loaded: LoadedProtocol, folders: Folders) -> list[str]:
        assert isinstance(loaded.materials, ItemMaterials)
        return await ItemTask(loaded.protocol, loaded.materials.items).trial(folders)

    def task(self, protocol: Protocol, materials: ItemMaterials) -> Task:
        return ItemTask(protocol, materials.items)


ITEMS = ItemKind()


def _function(reference: str, document: Document) -> SourceFile:
    try:
        return SourceFile(reference, document.folder(("task", "scorer")))
    except InputError as error:
        raise refusal(document, [Problem(("task", "scorer"), str(error))]) from None
