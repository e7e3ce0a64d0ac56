"""Each item's workspace and check files, found and hashed before any call."""

from collections.abc import Sequence
from pathlib import Path

from dcf.episode.templates import TemplateFailed, render
from dcf.errors import InputError
from dcf.process.command import code_files
from dcf.scorers.base import Item
from dcf.tasks.items.field_text import field_variables
from dcf.tasks.items.settings import ItemSet
from dcf.workspace.sites import Site, SiteFinder, Sites


def with_sites(
    task: ItemSet, study: Path, items_file: Path, items: Sequence[tuple[int, Item]]
) -> tuple[ItemSet, Sites]:
    """The settings with the folders' digests, and where the folders are."""
    check, finder = task.check, SiteFinder(study, items_file)

    def site(item: Item) -> Site:
        variables = {"id": item.id} | field_variables(task.field_names, item.fields)
        start, check_files = render(str(task.workspace), "task.workspace", variables), None
        if check:
            for pattern in check.keep:
                render(pattern, "task.scorer.keep", variables)
            if check.files:
                check_files = render(check.files, "task.scorer.files", variables)
        return finder.site(start, check_files)

    by_item = {}
    for line, item in items:
        try:
            by_item[item.id] = site(item)
        except (ValueError, OSError, TemplateFailed) as error:
            raise InputError(f"{items_file}:{line}: {error}") from None
    sites = Sites(
        by_item,
        study=study,
        items_file=items_file,
        check=check.command if check else (),
        check_code=code_files(check.command, (), study) if check else [],
        sandbox=task.sandbox,
    )
    hashes = {"workspaces_sha256": sites.start_digest, "check_sha256": sites.check_digest}
    return task.model_copy(update=hashes), sites
