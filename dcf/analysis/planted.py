"""What is known for certain of a simulated study."""

from collections import defaultdict

from dcf.analysis.spend import own_code
from dcf.episode.settings import SIMULATED_PREFIX
from dcf.protocol.metrics import PREFERENCE, is_in_score
from dcf.protocol.schema import Contrast, Protocol
from dcf.store.manifest import Manifest


def has_no_effect(contrast: Contrast, manifest: Manifest) -> bool:
    """Whether the contrast cancels among conditions that a simulated agent cannot tell apart."""
    is_scripted = all(model.startswith(SIMULATED_PREFIX) for model in manifest.routes)
    is_of_play = is_in_score(contrast.metric) and contrast.metric != "net_score"
    is_a_win_rate = manifest.protocol.setup.default_metric == PREFERENCE
    if contrast.at_equal or is_a_win_rate or not (is_scripted and is_of_play):
        return False
    totals: dict[str, float] = defaultdict(float)
    for name, weight in contrast.weights.items():
        totals[_as_simulated(manifest.protocol, name)] += weight
    return all(abs(total) < 1e-9 for total in totals.values())


def _as_simulated(protocol: Protocol, name: str) -> str:
    """A condition without what a simulated agent ignores. A user's code may heed anything."""
    condition = protocol.conditions[name]
    if condition.agent or own_code(protocol, name):
        return name
    ignored = {"instruction", "watch", "review", "stages"}
    ignored |= set() if condition.simulated.tool_use else {"tools"}
    of_stages = {"instruction"} if condition.simulated.heed else {"instruction", "aids"}
    stages = [
        (label, entry.stage.model_dump(exclude=of_stages))
        for label, entry in condition.named_stages.items()
    ]
    # A fork's draft is played as its first condition would play it.
    drafter = next((group[0] for group in protocol.fork_groups() if name in group), name)
    drafting = protocol.conditions[drafter].simulated
    return repr((condition.model_dump(exclude=ignored), stages, drafting))
