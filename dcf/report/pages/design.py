"""A protocol before it is run: its design, and how its conditions differ."""

from collections.abc import Iterator, Mapping

from dcf.analysis.spend import own_code
from dcf.protocol.deviations import differences, shown
from dcf.protocol.schema import Condition
from dcf.report.page_parts import Line, Page
from dcf.report.pages.cautions import deviation_lines
from dcf.report.pages.looks import planned_look_lines
from dcf.report.pages.prompts import MADE_UP_NOTE, SamplePrompts
from dcf.report.pages.tool_chains import interventions_of
from dcf.report.panels import panels_of
from dcf.report.wording import counted, listed
from dcf.stages import StageEntry
from dcf.stages.review import Review
from dcf.store.manifest import Manifest

_TIMES = {1: "once", 2: "twice", 3: "three times"}


def design_page(manifest: Manifest) -> Page:
    protocol = manifest.protocol
    size = panels_of(manifest).planned_size(manifest)
    page: Page = [
        Line(f"{protocol.name} v{protocol.version}", "title"),
        Line(
            f"{size} × {counted(len(protocol.conditions), 'condition')} "
            f"= {manifest.episodes:,} episodes. Hash {protocol.hash[:12]}."
        ),
        *deviation_lines(each.text for each in manifest.deviations),
    ]
    for number, contrast in enumerate(protocol.contrasts):
        page.append(Line(f"{'Secondary' if number else 'Primary'} contrast: {contrast.name}"))
    for group in protocol.fork_groups():
        page.append(Line(f"These share each first decision: {', '.join(group)}."))
    page += [Line("Conditions share each call until their requests differ.")] * protocol.share
    page += [Line("Where two of them part, each side is probed once.")] * protocol.probe
    page += planned_look_lines(manifest)
    page += [Line(MADE_UP_NOTE, "note")] * (len(protocol.conditions) > 1)
    return page + condition_differences(manifest)


def condition_differences(manifest: Manifest) -> Page:
    page: Page = []
    first, *others = manifest.protocol.conditions
    pairs = [sorted(c.weights, key=c.weights.__getitem__) for c in manifest.protocol.contrasts]
    baselines = {pair[1]: pair[0] for pair in reversed(pairs) if len(pair) == 2}
    prompts = {name: SamplePrompts.of(manifest, name) for name in manifest.protocol.conditions}
    for name in others:
        baseline = baselines.get(name, first)
        page.append(Line(f"How {name} differs from {baseline}", "heading"))
        page += _settings(manifest, baseline, name)
        page += _prompts(manifest, baseline, name, prompts)
    return page


def _settings(manifest: Manifest, first: str, second: str) -> Iterator[Line]:
    before, after = (
        manifest.protocol.conditions[n].model_dump(mode="json") for n in (first, second)
    )
    if before == after:
        yield Line("In nothing: any difference between the two is chance.", "warning")
    if bool(before["review"]) != bool(after["review"]):
        yield Line(f"review: {'off -> on' if after['review'] else 'on -> off'}", "verbatim")
        neutral = Review().model_dump(mode="json", exclude={"reviewer_sampling"})
        for side in (before, after):
            side["review"] = {key: (side["review"] or neutral)[key] for key in neutral}
    if before.pop("stages") != after.pop("stages"):
        was, now = (_stages(manifest.protocol.conditions[name]) for name in (first, second))
        yield Line(
            f"stages: {was} -> {'the same, with another instruction' if was == now else now}",
            "verbatim",
        )
    if before.pop("intervene") != after.pop("intervene"):
        was, now = (interventions_of(manifest.protocol.conditions[n]) for n in (first, second))
        yield Line(f"intervene: {was} -> {now}", "verbatim")
    for change in differences(before, after):
        yield Line(f"{change.path}: {shown(change.was)} -> {shown(change.now)}", "verbatim")


def _prompts(
    manifest: Manifest, first: str, second: str, prompts: Mapping[str, SamplePrompts]
) -> Iterator[Line]:
    protocol, old, new = manifest.protocol, prompts[first], prompts[second]
    changes = list(new.changes_from(old))
    agents = [protocol.conditions[name].agent for name in (first, second)]
    code = {*own_code(protocol, first)} ^ {*own_code(protocol, second)}
    unseen = [*["the agent"] * any(agents), *(f"the extension {name}" for name in sorted(code))]
    same = "The same prompts from dcf" if unseen else "The same prompts"
    if old.samples != new.samples:
        was, now = (_TIMES.get(each.samples, f"{each.samples} times") for each in (old, new))
        subject = "A prompt is" if changes else f"{same},"
        yield Line(f"{subject} sampled {now} where {first} samples {was}.")
    elif not changes:
        yield Line(f"{same}.")
    yield from changes
    if unseen:
        text = (
            f"The calls made by {listed(unseen)} are not shown here, since only a run shows them."
        )
        yield Line(text, "note")


def _stages(condition: Condition) -> str:
    def described(entry: StageEntry) -> str:
        stated = entry.stage.model_dump(exclude_defaults=True, exclude={"name", "instruction"})
        settings = ", ".join(f"{key} {shown(value)}" for key, value in stated.items())
        return f"{entry.name} ({settings})" if settings else entry.name

    return ", then ".join(map(described, condition.stages)) or "none"
