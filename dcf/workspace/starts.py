"""The untouched folder of each task, as one condition gets it, and the task's solution."""

import os
import re
import stat
import threading
from collections.abc import Callable, Mapping
from functools import cache, lru_cache
from pathlib import Path, PurePosixPath

from dcf.errors import InputError
from dcf.files.digest import listing
from dcf.workspace.changes import changed_files, lay
from dcf.workspace.commits import Blobs, Commit
from dcf.workspace.history import History, git
from dcf.workspace.sites import Sites, Tree
from dcf.workspace.variants import Variant, is_under

_COMMITS_KEPT = 32
"""Each lists a whole repository, so only the latest stay in memory."""
_EXCLUDE = ".git/info/exclude"


class Starts:
    """Its methods may take seconds, so they are called in threads."""

    def __init__(self, sites: Sites, new_path: Callable[[], Path]) -> None:
        self._sites, self._new_path = sites, new_path
        self._lock = threading.Lock()
        self._status = cache(os.lstat)
        self._blobs = cache(lambda checkout: Blobs(checkout, new_path(), sites.sandbox))
        self._history = cache(self._new_history)
        self._of_commit = lru_cache(_COMMITS_KEPT)(self._new_tree)
        self._solution_of_commit = cache(self._changed_by)
        self._exclusions = cache(self._new_exclusions)
        self._of_folders: dict[Path, Tree] = {}
        self._solutions: dict[tuple[Path, Path], dict[str, Path | None]] = {}

    def tree(self, item: str, condition: str | None = None) -> Tree:
        """With no condition, it is the folder that every check gets."""
        start = self._sites.by_item[item].start
        with self._lock:
            if isinstance(start, Commit):
                tree = self._of_commit(start)
            else:
                if start.path not in self._of_folders:
                    self._of_folders[start.path] = self._with_repositories(start)
                tree = self._of_folders[start.path]
            if not self._sites.varied:
                return tree
            return self._varied(tree, self._sites.variants.get(condition or "", Variant()))

    def solution(self, item: str) -> dict[str, Path | None]:
        """Each file that the solution changes, with its source, or None if it is deleted."""
        start, solution = self._sites.by_item[item].start, self._sites.by_item[item].solution
        with self._lock:
            if isinstance(start, Commit):
                files = self._solution_of_commit(start)
            elif solution:
                if (key := (start.path, solution.path)) not in self._solutions:
                    self._solutions[key] = self._solved(start, solution)
                files = self._solutions[key]
            else:
                return {}
        return {name: files[name] for name in files if not is_under(name, self._sites.varied)}

    def _with(self, tree: Tree, sources: Mapping[str, str]) -> Tree:
        """The tree with these entries too, and with the folders that they need."""
        folders = {str(top) for name in sources for top in PurePosixPath(name).parents[:-1]}
        any_folder = str(tree.path)
        more = {name: any_folder for name in sorted(folders) if name not in tree.entries}
        more |= sources
        return tree.having({name: self._status(source) for name, source in more.items()}, more)

    def _new_history(self, repository: Path, prefix: str, tips: tuple[str, ...]) -> History:
        inside = [
            each.removeprefix(prefix) for each in self._sites.varied if each.startswith(prefix)
        ]
        return History(repository, tips, inside, self._new_path())

    def _with_repositories(self, tree: Tree) -> Tree:
        """The tree with a repository made anew for each one that it holds."""
        for name in tree.repositories:
            prefix = "" if name == "." else f"{name}/"
            files = self._history(tree.path / name, prefix, ()).files()
            tree = self._with(tree, {prefix + each: files[each] for each in files})
        return tree

    def _new_tree(self, commit: Commit) -> Tree:
        starts = (site.start for site in self._sites.by_item.values())
        tips = [
            each.parent for each in starts if isinstance(each, Commit) and each.path == commit.path
        ]
        blobs = self._blobs(commit.path)
        sources = blobs.sources(commit.parent)
        entries = {name: self._status(source) for name, source in sources.items()}
        tree = Tree(blobs.folder, entries, commit.parent, (".",), sources)
        for name in commit.ignored:
            own = blobs.ignored(name)
            tree = self._with(tree, {each: own[each] for each in own if each not in entries})
        history = self._history(commit.path, "", tuple(dict.fromkeys(tips)))
        return self._with(tree, history.files(commit.parent))

    def _changed_by(self, commit: Commit) -> dict[str, Path | None]:
        blobs = self._blobs(commit.path)
        was, now = (
            {name: path for name, path in blobs.sources(each).items() if path != str(blobs.folder)}
            for each in commit.both
        )
        changed = {name: Path(now[name]) for name in now if now[name] != was.get(name)}
        return dict.fromkeys(sorted(was.keys() - now.keys())) | changed

    def _solved(self, start: Tree, solution: Tree) -> dict[str, Path | None]:
        if solution.path.is_dir():
            return changed_files(solution.path, solution.entries, start)
        (folder := self._new_path()).mkdir()
        lay(start, folder, is_empty=True)
        # An editor may have changed the patch's line ends, or dropped its last one.
        patch = solution.path.read_bytes() + b"\n"
        git(folder, "apply", "--whitespace=nowarn", "--ignore-whitespace", given=patch)
        now = listing(folder)
        files = changed_files(folder, now, start)
        for name in now.keys() - files.keys():
            if not (folder / name).is_dir():
                (folder / name).unlink()
        return files | dict.fromkeys(start.entries.keys() - now.keys())

    def _varied(self, tree: Tree, variant: Variant) -> Tree:
        linked = [name for name in variant.paths if _leads_to_another(name, tree, variant)]
        added = {n: str(path) for n, path in variant.added.items() if not is_under(n, linked)}
        gone = (*variant.paths, *self._sites.sources_inside)
        tree = tree.without([n for n in tree.entries if n.startswith(gone) and is_under(n, gone)])
        tree = self._with(tree, added)
        # No commit holds the paths that vary, so git must be told not to list them.
        present = [name for name in self._sites.varied if name in tree.entries]
        for name in tree.repositories:
            prefix = "" if name == "." else f"{name}/"
            inside = tuple(each.removeprefix(prefix) for each in present if each.startswith(prefix))
            if inside and f"{prefix}.git" in tree.entries:
                own = tree.source(prefix + _EXCLUDE) if prefix + _EXCLUDE in tree.entries else None
                tree = self._with(tree, {prefix + _EXCLUDE: self._exclusions(own, inside)})
        return tree

    def _new_exclusions(self, own: str | None, names: tuple[str, ...]) -> str:
        lines = ("/" + re.sub(r"[][*?\\ ]", r"\\\g<0>", name) for name in names)
        earlier = Path(own).read_bytes() if own else b""
        (path := self._new_path()).write_bytes(earlier + os.fsencode("\n".join(["", *lines, ""])))
        return str(path)


def _leads_to_another(name: str, tree: Tree, variant: Variant) -> bool:
    """Whether a link on the way makes this path another of the variant's."""
    for above in map(str, PurePosixPath(name).parents):
        if above in tree.entries and not stat.S_ISDIR(mode := tree.entries[above].st_mode):
            end = Path(tree.source(above)).readlink() if stat.S_ISLNK(mode) else above
            real = os.path.normpath(f"{above}/../{end}{name.removeprefix(above)}")
            if real != name and is_under(real, variant.paths):
                return True
            raise InputError(
                f"A path to add or remove leads through {above}, which is a link or a file. "
                "Give the path that it leads to."
            )
    return False
