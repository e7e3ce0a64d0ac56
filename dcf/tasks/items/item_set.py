"""The items that are played and their folders, each checked before any call."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from dcf.episode.templates import TemplateFailed, render, variables_in
from dcf.errors import InputError, suggestion
from dcf.files.digest import digest
from dcf.options import several
from dcf.process.command import code_files
from dcf.scorers import scorer_of
from dcf.scorers.base import Item
from dcf.scorers.choice import places_as_letters, usual_choices
from dcf.tasks.items.field_text import field_variables, names_an_image, with_images
from dcf.tasks.items.item_file import read_rows
from dcf.tasks.items.settings import ItemSet, ItemSettings, items_digest
from dcf.workspace import sandbox
from dcf.workspace.sites import Site, SiteFinder, Sites, without_committed
from dcf.workspace.variants import Variant

_PROBLEMS_SHOWN = 10

NumberedItems = Sequence[tuple[int, Item]]
"""Items, each after its line in their file."""
RowProblems = Iterator[tuple[int, str]]
"""Messages, each after the line that it is about."""


def load_items(
    settings: ItemSettings, path: Path, seed: int, wanted: Iterable[str]
) -> tuple[ItemSet, NumberedItems]:
    """The items that are drawn, each with its line. `wanted` are the names that templates use."""
    roles = {"target": settings.target, "id": settings.id, "cluster": settings.cluster}
    roles["commit"] = settings.commit
    roles |= {f"target of {name}": each.target for name, each in settings.outcomes.items()}
    rows = read_rows(
        path,
        {"id", settings.ignored or "id", *wanted, *settings.images, *filter(None, roles.values())},
    )
    names = list(dict.fromkeys(name for _, row in rows for name in row))
    for role, name in (*roles.items(), *(("image", name) for name in settings.images)):
        if name and name not in names:
            hint = suggestion(name, names)
            raise InputError(f"{path}:{rows[0][0]}: no field is named '{name}', the {role}. {hint}")
    if settings.scorer == "choice" and not settings.choices:
        try:
            choices = usual_choices([row.get(settings.target or "") for _, row in rows])
        except ValueError as error:
            raise InputError(f"{path}: {error}") from None
        settings = settings.model_copy(update={"choices": choices})
    id_field = settings.id or ("id" if "id" in names else None)
    items = [(line, _item(settings, row, id_field, n)) for n, (line, row) in enumerate(rows, 1)]
    refuse_rows(path, _row_problems(settings, items, id_field))
    if settings.scorer == "choice" and not _are_readable(settings, items):
        targets = places_as_letters([item.target for _, item in items])
        items = [
            (line, item.model_copy(update={"target": target}))
            for (line, item), target in zip(items, targets, strict=True)
        ]
    ids = [item.id for _, item in items]
    if unknown := sorted(set(settings.skip).difference(ids)):
        hint = suggestion(unknown[0], ids)
        raise InputError(f"{path}: task.skip names '{unknown[0]}', which is no item. {hint}")
    if settings.sample and settings.sample < len(items):
        order = sorted(items, key=lambda each: place_in_draw(settings.seed_or(seed), each[1].id))
        items = sorted(order[: settings.sample], key=lambda each: each[0])
    items = [(line, item) for line, item in items if item.id not in settings.skip]
    if not items:
        raise InputError(f"{path}: task.skip leaves no item to play.")
    for line, item in items:
        try:
            item.fields.update(with_images(item.fields, settings.images, path.parent))
        except (ValueError, OSError) as error:
            raise InputError(f"{path}:{line}: {error}.") from None
    stored = settings.model_dump() | {
        "items": path.name,
        "sandbox": _has_sandbox(settings),
        "scorer": _without_folders(settings.scorer),
        "outcomes": {
            name: each.model_copy(update={"scorer": _without_folders(each.scorer)})
            for name, each in settings.outcomes.items()
        },
        "sha256": items_digest([item for _, item in items]),
        "field_names": sorted(set(names) - {settings.target}),
    }
    return ItemSet(**stored), items


def _without_folders(scorer: str) -> str:
    return scorer.replace("\\", "/").rpartition("/")[2]


def _has_sandbox(settings: ItemSettings) -> bool:
    if settings.sandbox is None:
        return bool(settings.workspace) and sandbox.is_available()
    return settings.sandbox


def place_in_draw(seed: int, item: str) -> str:
    """The key by which the items are ordered when a sample is drawn."""
    return digest(["sample", seed, item])


def unsent_images(task: ItemSet, item: Item) -> Iterator[str]:
    """A warning for each image that the model would not see."""
    printed = variables_in(task.prompt)
    if "item" not in printed:
        for name in sorted(set(task.images) - printed):
            yield f"The prompt does not send the image in '{name}'. Add {{{{ {name} }}}} to it."
    for name in sorted(printed & item.fields.keys()):
        if names_an_image(item.fields[name]):
            yield (
                f"The field '{name}' seems to name an image, and the model is sent only that name. "
                f"To send the image, add `images: {name}` to the task."
            )


def _are_readable(settings: ItemSettings, items: NumberedItems) -> bool:
    """Whether the scorer can read every target as it stands."""
    scorer = scorer_of(settings)
    try:
        return all(scorer.targets(item) for _, item in items)
    except ValueError:
        return False


def _item(settings: ItemSettings, row: dict[str, Any], id_field: str | None, position: int) -> Item:
    return Item.model_construct(
        id=_label(row.get(id_field)) if id_field else str(position),
        fields={name: row[name] for name in sorted(row) if name != settings.target},
        target=row.get(settings.target or ""),
        cluster=_label(row.get(settings.cluster)) if settings.cluster else None,
    )


def _label(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None else " ".join(str(value).split())


def _row_problems(
    settings: ItemSettings, items: NumberedItems, id_field: str | None
) -> RowProblems:
    lines: dict[str, int] = {}
    for line, item in items:
        if not item.id or len(item.id) > 200:
            yield line, f"{id_field} must have 1 to 200 characters."
        elif lines.setdefault(item.id, line) != line:
            yield line, f"the id '{item.id}' is already on line {lines[item.id]}. Change one."
        if item.cluster == "":
            yield line, f"the cluster, {settings.cluster}, is missing."
        if settings.target and item.target in (None, ""):
            yield line, f"the target, {settings.target}, is null, empty or missing."


def refuse_rows(path: Path, problems: RowProblems) -> None:
    if lines := located_rows(path, problems):
        raise InputError("\n".join(lines))


def located_rows(path: Path, problems: RowProblems) -> list[str]:
    shown = [f"{path}:{line}: {text}" for line, text in islice(problems, _PROBLEMS_SHOWN)]
    if next(problems, None):
        shown.append("... and more.")
    return shown


def with_sites(
    task: ItemSet,
    study: Path,
    items_file: Path,
    items: NumberedItems,
    variants: Mapping[str, Variant],
) -> tuple[ItemSet, Sites]:
    """The settings with the folders' digests, and where the folders are."""
    check, finder = task.check, SiteFinder(study, items_file)

    templates = {
        "task.workspace": task.workspace,
        "task.scorer.files": check.files if check else None,
        "task.solution": task.solution,
    }

    def site(item: Item) -> Site:
        variables = {"id": item.id} | field_variables(task.field_names, item.fields)
        for pattern in check.keep if check else ():
            render(pattern, "task.scorer.keep", variables)
        start, files, solution = (t and render(t, name, variables) for name, t in templates.items())
        if not task.commit:
            return finder.site(str(start), files, solution)
        ignored = list(map(str, several(item.fields.get(task.ignored or "") or ())))
        return finder.site_of_commit(
            str(start), files, _label(item.fields.get(task.commit)), ignored
        )

    by_item = {}
    for line, item in items:
        try:
            by_item[item.id] = site(item)
        except (ValueError, OSError, TemplateFailed) as error:
            raise InputError(f"{items_file}:{line}: {error}") from None
    outcome_checks = [each.check.command for each in task.outcomes.values() if each.check]
    commands = [check.command, *outcome_checks] if check else outcome_checks
    code = [path for command in commands for path in code_files(command, (), study)]
    sites = Sites(
        by_item,
        study=study,
        items_file=items_file,
        check=check.command if check else (),
        outcome_checks=outcome_checks,
        check_code=without_committed(list(dict.fromkeys(code)), by_item),
        sandbox=task.sandbox,
        proves=task.prove,
        network=task.network,
        variants=variants,
        homes=[
            (study / f"{template.partition('{')[0]}_").parent.resolve()
            for template in templates.values()
            if template and "{" in template
        ],
    )
    hashes = {"workspaces_sha256": sites.start_digest, "check_sha256": sites.check_digest}
    return task.model_copy(update=hashes), sites
