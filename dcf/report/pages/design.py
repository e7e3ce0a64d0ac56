"""A protocol before it is run: its design, and how its conditions differ."""

import difflib
from collections.abc import Iterator

from dcf.episode.calls import SCORING
from dcf.episode.messages import Request
from dcf.protocol.deviations import differences, shown
from dcf.protocol.schema import Condition
from dcf.report.page_parts import Line, Page
from dcf.report.pages.cautions import deviation_lines
from dcf.report.pages.looks import planned_look_lines
from dcf.report.panels import panels_of
from dcf.report.wording import counted
from dcf.run.rehearsal import rehearse
from dcf.stages import StageEntry
from dcf.stages.review import Review
from dcf.store.manifest import Manifest

_TURN_MARKS = ("[user]", "[tool]", "[the model's decision]")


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
    return page + planned_look_lines(manifest) + condition_differences(manifest)


def condition_differences(manifest: Manifest) -> Page:
    page: Page = []
    first, *others = manifest.protocol.conditions
    pairs = [sorted(c.weights, key=c.weights.__getitem__) for c in manifest.protocol.contrasts]
    baselines = {pair[1]: pair[0] for pair in reversed(pairs) if len(pair) == 2}
    for name in others:
        baseline = baselines.get(name, first)
        page.append(Line(f"How {name} differs from {baseline}", "heading"))
        page += _differences(manifest, baseline, name)
    return page


def _differences(manifest: Manifest, first: str, second: str) -> Iterator[Line]:
    before, after = (
        manifest.protocol.conditions[n].model_dump(mode="json") for n in (first, second)
    )
    if before == after:
        yield Line("In nothing: any difference between the two is chance.", "warning")
    if bool(before["review"]) != bool(after["review"]):
        yield Line(f"review: {'off -> on' if after['review'] else 'on -> off'}")
        neutral = Review().model_dump(mode="json", exclude={"reviewer_sampling"})
        for side in (before, after):
            side["review"] = {key: (side["review"] or neutral)[key] for key in neutral}
    if before.pop("stages") != after.pop("stages"):
        was, now = (_stages(manifest.protocol.conditions[name]) for name in (first, second))
        yield Line(f"stages: {was} -> {now}")
    for change in differences(before, after):
        yield Line(f"{change.path}: {shown(change.was)} -> {shown(change.now)}")
    old, new = (conversation(manifest, name).split("\n") for name in (first, second))
    for line in dict.fromkeys(list(difflib.unified_diff(old, new, n=0, lineterm=""))[2:]):
        if line[1:].strip() and not line.startswith("@@") and line[1:] not in _TURN_MARKS:
            yield Line(f"{line[0]} {line[1:]}", "added" if line[0] == "+" else "removed")


def _stages(condition: Condition) -> str:
    def described(entry: StageEntry) -> str:
        stated = entry.stage.model_dump(exclude_defaults=True, exclude={"name", "instruction"})
        settings = ", ".join(f"{key} {shown(value)}" for key, value in stated.items())
        return f"{entry.name} ({settings})" if settings else entry.name

    return ", then ".join(map(described, condition.stages)) or "none"


def conversation(manifest: Manifest, condition: str) -> str:
    """What the harness says in a typical episode."""
    calls = rehearse(manifest, condition, "typical")
    contents = [(call.role, getattr(call.content, "request", call.content)) for call in calls]
    requests = [(role, r) for role, r in contents if isinstance(r, Request) and not r.relayed]
    acting = max((r.messages for role, r in requests if r.invalidity and role != SCORING), key=len)
    lines = [
        "[the model's decision]" if m.role == "assistant" else f"[{m.role}]\n{m.content}"
        for m in acting
    ]
    apart = {
        role: request
        for role, request in reversed(requests)
        if not request.invalidity or role == SCORING
    }
    for role, request in apart.items():
        lines += [f"[{m.role}, to the {role}]\n{m.content}" for m in request.messages]
    return "\n".join(lines)
