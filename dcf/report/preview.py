"""A protocol before it is run: how its conditions differ, and what it would take."""

import difflib
from collections.abc import Iterator

from dcf.episode.messages import Request
from dcf.protocol.hash import protocol_hash
from dcf.protocol.overrides import differences, shown
from dcf.report.page import Line, Page, Table, dollars, whole
from dcf.run.forecast import CHARACTERS_A_TOKEN, REPLY_TOKENS, forecasts
from dcf.run.rehearsal import rehearse
from dcf.store.records import Manifest

_TURN_MARKS = ("[user]", "[tool]", "[the model's decision]")
_LENGTHS = {
    "shortest": "least: acts at once",
    "typical": "one test, then acts",
    "longest": "most: every budget, retry and token",
}


def design_page(manifest: Manifest) -> Page:
    protocol = manifest.protocol
    page: Page = [
        Line(f"{protocol.name} v{protocol.version}", "title"),
        Line(
            f"{protocol.blocks} blocks × {manifest.units} units × {len(protocol.conditions)} "
            f"conditions = {manifest.episodes:,} episodes. Hash {protocol_hash(protocol)[:12]}."
        ),
        *(Line(f"Deviation: {each.text}.", "warning") for each in manifest.deviations),
    ]
    for number, contrast in enumerate(protocol.contrasts):
        page.append(Line(f"{'Secondary' if number else 'Primary'} contrast: {contrast.name}"))
    for group in protocol.fork_groups():
        page.append(Line(f"These share each first decision: {', '.join(group)}."))
    return page + condition_differences(manifest)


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
        neutral: dict[str, object] = {"instruction": "", "aids": [], "reviewer": None}
        for side in (before, after):
            side["review"] = {key: (side["review"] or neutral)[key] for key in neutral}
    for path, was, now in differences(before, after):
        yield Line(f"{path}: {shown(was)} -> {shown(now)}")
    old, new = (conversation(manifest, name).split("\n") for name in (first, second))
    for line in dict.fromkeys(list(difflib.unified_diff(old, new, n=0, lineterm=""))[2:]):
        if line[1:].strip() and not line.startswith("@@") and line[1:] not in _TURN_MARKS:
            yield Line(f"{line[0]} {line[1:]}")


def conversation(manifest: Manifest, condition: str) -> str:
    """What the harness says in an episode of one test and one action."""
    calls = rehearse(manifest, condition, "typical")
    requests = [call.content for call in calls if isinstance(call.content, Request)]
    to_reviewer = next((request.messages for request in requests if not request.situation), ())
    return "\n".join(
        [
            *(
                "[the model's decision]" if m.role == "assistant" else f"[{m.role}]\n{m.content}"
                for m in requests[-1].messages
            ),
            *(f"[{message.role}, to the reviewer]\n{message.content}" for message in to_reviewer),
        ]
    )


def dry_run_page(manifest: Manifest) -> Page:
    page: Page = []
    for name in manifest.protocol.conditions:
        page += [Line(f"Prompts of {name}, in a sample episode", "heading")]
        page += [Line(conversation(manifest, name), "verbatim")]
    page += design_page(manifest)
    rows = [
        [_LENGTHS[length], *map(whole, (e.calls, e.input_tokens, e.output_tokens)), dollars(e.usd)]
        for length, e in forecasts(manifest).items()
    ]
    header = ["if every episode", "calls", "tokens in", "tokens out", "cost"]
    page.append(Table(f"The whole run on {manifest.model}", header, rows))
    page.append(
        Line(
            f"Tokens are estimated at {CHARACTERS_A_TOKEN} characters each, with replies of "
            f"{REPLY_TOKENS['shortest']}, {REPLY_TOKENS['typical']} and max_tokens. Thinking can "
            "make replies far longer than the middle row. No call was made.",
            "note",
        )
    )
    for name, route in manifest.routes.items():
        page += [Line(f"{name}: {note}.", "note") for note in route.notes]
        if route.price is None:
            page.append(Line(f"{name}: the price is unknown; give it with --price IN,OUT.", "note"))
    return page
