"""Conditions and contrasts in words, for the methods paragraph."""

from collections.abc import Collection, Iterable, Iterator, Mapping

from dcf.analysis.results import ContrastResult
from dcf.analysis.units import COST_WORDS
from dcf.files.digest import text_digest
from dcf.protocol.metrics import PREFERENCE
from dcf.protocol.schema import ESSENTIAL_FIELDS, Condition
from dcf.report.pages.contrasts import direction
from dcf.report.pages.traffic import interventions_of
from dcf.report.wording import counted, listed, one_line, words
from dcf.stages import StageEntry
from dcf.store.manifest import Manifest

Features = Mapping[str, list[str]]
"""What each condition has, in words."""
_MOST_DESCRIBED = 10
_ENDS = 200
_STAGES = {
    "vote": "a plurality vote of {n} samples",
    "best_of": "a judge's pick among {n} samples",
    "debate": "a debate of {agents} agents over {rounds}, ended by a vote",
    "review": "a review of each draft",
    "plan": "a written plan before each draft",
}


def features_by_name(manifest: Manifest) -> Features:
    conditions = manifest.protocol.conditions
    in_order = len(conditions) <= _MOST_DESCRIBED
    return {n: list(_features(c, manifest.simulated, in_order)) for n, c in conditions.items()}


def _features(condition: Condition, is_simulated: bool, in_order: bool) -> Iterator[str]:
    if agent := condition.agent:
        yield f"the agent {_quoted(agent.label.removeprefix('agent:'))}"
    if condition.model:
        yield f"the model {condition.model}"
    if condition.instruction:
        yield f"the instruction {_quoted(condition.instruction)}"
    yield from (f"the tool {name} on offer" for name in condition.tools)
    stages = list(map(_stage, condition.named_stages.values()))
    yield from [", followed by ".join(stages)] if stages and in_order else stages
    if condition.intervene:
        yield f"requests that were changed by {interventions_of(condition)}"
    yield from (f"{path} added to the workspace" for path in condition.add_files)
    yield from (f"{path} taken out of the workspace" for path in condition.remove_files)
    if condition.fields != ESSENTIAL_FIELDS:
        yield f"decisions with the fields ({', '.join(map(words, condition.fields))})"
    if limits := condition.reply_limits.model_dump(exclude_defaults=True):
        yield f"limits on replies ({_settings(limits)})"
    if is_simulated and (planted := condition.simulated.model_dump(exclude_defaults=True)):
        yield f"the planted behaviour ({_settings(planted)})"


def _stage(entry: StageEntry) -> str:
    sizes = entry.stage.model_dump(include={"agents", "rounds"} if entry.debate else {"n"})
    rest = entry.stage.model_dump(exclude_defaults=True, exclude={*sizes, "name"})
    sizes["rounds"] = counted(sizes.get("rounds", 1), "round")
    text = f"our own stage {entry.name}" if entry.own else _STAGES[entry.name].format(**sizes)
    return f"{text} ({_settings(rest)})" if rest else text


def _settings(settings: Mapping[str, object]) -> str:
    def said(name: str, value: object) -> str:
        if isinstance(value, tuple):
            return listed(map(str, value))
        return _quoted(str(value)) if name in ("instruction", "when") else _cut(str(value))

    return ", ".join(f"{words(name)} {said(name, value)}" for name, value in settings.items())


def _quoted(text: str) -> str:
    return f"“{_cut(text)}”"


def _cut(text: str) -> str:
    """A long text's two ends, with a hash so that two such texts never read alike."""
    if len(line := one_line(text)) <= 2 * _ENDS:
        return line
    return f"{line[:_ENDS]} [… hash {text_digest(text)[:8]} …] {line[-_ENDS:]}"


def condition_sentences(features: Features) -> Iterator[str]:
    if common := _shared(features, features):
        yield f"{'Every' if len(features) > 1 else 'The'} condition had {listed(common)}."
    own = {name: [each for each in has if each not in common] for name, has in features.items()}
    if len(own) > _MOST_DESCRIBED:
        if parts := dict.fromkeys(each for has in own.values() for each in has):
            yield f"The {len(own)} conditions were made up from {listed(parts)}."
    elif any(own.values()):
        said: dict[str, str] = {}
        for name, has in own.items():
            parts_said = [said.get(each, each) for each in has] or ["nothing added"]
            yield f"The condition {name} had {listed(parts_said)}."
            again = (each for each in has if each.startswith("the instruction"))
            said = dict.fromkeys(again, f"the instruction of {name}") | said


def named(conditions: Collection[str]) -> str:
    return listed(conditions) if len(conditions) <= _MOST_DESCRIBED else "every condition"


def _shared(names: Iterable[str], features: Features) -> list[str]:
    first, *others = (features.get(name, []) for name in names)
    return [each for each in first if all(each in has for has in others)]


def contrast_in_words(contrast: ContrastResult, features: Features) -> str:
    """What a contrast measures, and between which conditions."""
    metric = COST_WORDS.get(contrast.metric, words(contrast.metric))
    added = [name for name, weight in contrast.weights.items() if weight > 0]
    controls = [name for name, weight in contrast.weights.items() if weight < 0]
    if spend := contrast.at_equal:
        rivals = f" among {listed(contrast.against)}" if contrast.against else ""
        rival = f"that of its best rival{rivals} at equal {COST_WORDS[spend]}"
        return f"the mean {metric} of {added[0]} less {rival}"
    if contrast.metric == PREFERENCE:
        return f"the judge's preference for {added[0]} over {controls[0]}"
    if list(map(abs, contrast.weights.values())) == [1, 1] and added and controls:
        return f"the mean {metric} of {added[0]} less that of {controls[0]}"
    if len(contrast.weights) <= _MOST_DESCRIBED or not controls:
        return f"{contrast.name} (in mean {metric}, {direction(contrast)})"
    if " × " in contrast.name:
        return f"the interaction {contrast.name} in mean {metric}"
    theirs = _shared(controls, features)
    if only := [each for each in _shared(added, features) if each not in theirs]:
        return f"{contrast.name} (in mean {metric}, conditions with {listed(only)} less the others)"
    return (
        f"{contrast.name} (in mean {metric}, a weighted sum of {len(contrast.weights)} conditions)"
    )
