"""Each item's workspace and check files, found and hashed before any call."""

import os
import stat
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from dcf.episode.templates import TemplateFailed, render
from dcf.errors import InputError
from dcf.files.digest import digest
from dcf.files.tree import listing, tree_digest
from dcf.process.command import code_files, digests_of
from dcf.scorers.base import Item
from dcf.tasks.items.field_text import field_variables
from dcf.tasks.items.settings import ItemSet
from dcf.workspace.values import Site, Sites, Tree

MAX_ENTRIES = 200_000


def with_sites(
    task: ItemSet, study: Path, items_file: Path, items: Sequence[tuple[int, Item]]
) -> tuple[ItemSet, Sites]:
    """The settings with the folders' digests, and where the folders are."""
    check, digests = task.check, {}

    @cache
    def tree(path: Path) -> Tree:
        if len(entries := listing(path)) > MAX_ENTRIES:
            raise ValueError(f"{path} is past the limit of {MAX_ENTRIES:,} files.")
        for name in (name for name, each in entries.items() if stat.S_ISLNK(each.st_mode)):
            if _is_lost_in_a_copy(path / name, path, study):
                raise ValueError(f"{path / name} links out of its folder. Put a copy in its place.")
        digests[path] = tree_digest(path, entries)
        return Tree(path, entries)

    def site(item: Item) -> Site:
        variables = {"id": item.id} | field_variables(task.field_names, item.fields)
        start = (study / render(str(task.workspace), "task.workspace", variables)).resolve()
        files = (
            (study / render(check.files, "task.scorer.files", variables)).resolve()
            if check and check.files
            else None
        )
        for problem in _problems(start, files, items_file.resolve()):
            raise ValueError(problem)
        for pattern in check.keep if check else ():
            render(pattern, "task.scorer.keep", variables)
        return Site(tree(start), tree(files) if files else None)

    by_item = {}
    for line, item in items:
        try:
            by_item[item.id] = site(item)
        except (ValueError, OSError, TemplateFailed) as error:
            raise InputError(f"{items_file}:{line}: {error}") from None
    code = code_files(check.command, (), study) if check else []
    of_checks = [digests[each.check_files.path] for each in by_item.values() if each.check_files]
    hashes = {
        "workspaces_sha256": digest([digests[each.start.path] for each in by_item.values()]),
        "check_sha256": digest([of_checks, digests_of(code, study)]) if check else None,
    }
    return task.model_copy(update=hashes), Sites(
        by_item, study, items_file, check.command if check else (), code, task.sandbox
    )


def _is_lost_in_a_copy(link: Path, top: Path, study: Path) -> bool:
    """A link to the system, such as a venv's Python, still works. The study may be hidden."""
    end = Path(os.path.normpath(link.parent / link.readlink()))
    is_near = not link.readlink().is_absolute() or end.is_relative_to(study.resolve())
    return is_near and link.exists() and not end.is_relative_to(top)


def _problems(start: Path, files: Path | None, items_file: Path) -> Iterator[str]:
    if not start.is_dir():
        yield f"the workspace {start} is no folder."
    if (start / ".git").is_file():
        yield (
            f"the workspace {start} is a git worktree or submodule, whose history no copy would "
            "have to itself. Use `git clone`."
        )
    if files and not files.exists():
        yield f"the check's files, {files}, do not exist."
    for what, path in (("the items' file", items_file), ("the check's files", files)):
        if path and path.is_relative_to(start):
            yield f"the workspace {start} holds {what}, which the agent must not have."
