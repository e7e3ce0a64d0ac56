"""The environment of an agent or a check: no keys, and nothing of the user's own set-up."""

import os
import re
import site
from collections.abc import Collection
from pathlib import Path

from dcf.secrets import holds_a_credential, is_secret_name

REPLACED_KEYS = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY")
_PLAIN_SETTING = re.compile(r"[\d.]{0,7}|true|false", re.I)
_REACHES_A_PROVIDER = re.compile(
    r".*_(API_BASE|BASE_URL|CREDENTIALS)|AWS_PROFILE|AZURE_OPENAI_ENDPOINT"
)
_HOMES = ("HOME", "USERPROFILE")
_OWN_SETUP = re.compile(
    r"HOME|USERPROFILE|(LOCAL)?APPDATA|XDG_\w+_HOME|XDG_CONFIG_DIRS|ZDOTDIR|BASH_ENV|ENV|OLDPWD"
    r"|PYTHONSTARTUP|PYTEST_(ADDOPTS|PLUGINS)|RIPGREP_CONFIG_PATH|CLAUDECODE"
    r"|GIT_(CONFIG\w*|DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|TEMPLATE_DIR|\w*OBJECT_DIRECTOR\w+)"
    r"|(CLAUDE|CODEX|OPENCODE|GEMINI|AIDER|MSWEA|GOOSE|CURSOR|COPILOT|QWEN|OPENHANDS)"
    r"_\w*(HOME|DIR|PATH|ROOT|FILE|CONFIG\w*)"
)
# An empty HOME has no git settings, and git commits nothing without a name.
_AUTHOR = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "agent"), ("EMAIL", "agent@localhost"))
}


def withheld(allowed: Collection[str]) -> list[str]:
    """The names of the variables that look like keys, apart from those allowed or replaced."""
    return sorted(
        name
        for name, value in os.environ.items()
        if is_secret_name(name) and name not in (*allowed, *REPLACED_KEYS)
        if not (_PLAIN_SETTING.fullmatch(value) or holds_a_credential(value))
    )


def is_own_setup(name: str) -> bool:
    """Whether the variable points to a user's configuration."""
    return bool(_OWN_SETUP.fullmatch(name))


def environment(allowed: Collection[str], home: Path) -> dict[str, str]:
    """The variables of a process whose HOME is empty. A call that goes round dcf finds no key."""
    keys = withheld(allowed)
    kept = {
        name: value
        for name, value in os.environ.items()
        if name in allowed
        or not (name in keys or _REACHES_A_PROVIDER.fullmatch(name) or is_own_setup(name))
        if not holds_a_credential(value)
    }
    empty = dict.fromkeys(_HOMES, str(home))
    # Packages from `pip install --user` are a part of Python, and no setting.
    if any(Path(site.getuserbase()).glob("lib/python*/site-packages/*")):
        empty["PYTHONUSERBASE"] = site.getuserbase()
    return empty | kept if "HOME" in kept else empty | _AUTHOR | kept
