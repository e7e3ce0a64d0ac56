"""Checking a protocol's `uncounted_models` against the models that its conditions can call."""

from typing import get_args

from dcf.episode.calls import SCORING
from dcf.episode.messages import Request
from dcf.episode.task import Length
from dcf.errors import InputError, suggestion
from dcf.notices import tell
from dcf.run.rehearsal import rehearse
from dcf.store.manifest import Manifest


def check_uncounted(manifest: Manifest) -> None:
    """Raises InputError for a name that would leave out nothing, or the model under study."""
    protocol = manifest.protocol
    if not protocol.uncounted_models:
        return
    conditions = protocol.conditions.values()
    own = manifest.model if any(not condition.model for condition in conditions) else None
    aliases = {k: v for each in conditions if each.agent for k, v in each.agent.models.items()}
    called = sorted(_called_models(manifest) - {own})
    for name in protocol.uncounted_models:
        if name == own:
            raise InputError(
                f"uncounted_models: {name} is also the run's own model, so the spend under study "
                "would be left out too. Choose another --model, or give the uncounted part to "
                "another model."
            )
        if name in called:
            continue
        if name in aliases:
            raise InputError(
                f"uncounted_models: '{name}' is an agent's name for {aliases[name]}. "
                f"Write {aliases[name]}."
            )
        hint = suggestion(name, called) if called else "They call only the run's own model."
        if not any(each.extension_names & protocol.extensions.keys() for each in conditions):
            raise InputError(f"uncounted_models: no condition can call '{name}'. {hint}")
        # A user's code may call any model.
        tell(f"Warning: uncounted_models: only your own code could call '{name}'. {hint}")


def _called_models(manifest: Manifest) -> set[str]:
    """A judge is not among them, since scoring is no part of a condition's spend."""
    return {
        call.model
        for name in manifest.protocol.conditions
        for length in get_args(Length)
        for call in rehearse(manifest, name, length)
        if isinstance(call.content, Request) and call.role != SCORING
    }
