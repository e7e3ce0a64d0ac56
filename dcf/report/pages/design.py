"""A protocol before it is run: its design, its prompts, and how its conditions differ."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from dcf.analysis.spend import own_code
from dcf.episode.calls import SCORING, Call
from dcf.episode.messages import PLACEHOLDER, Request
from dcf.protocol.deviations import differences, shown
from dcf.protocol.schema import Condition, Protocol
from dcf.report.page_parts import Line, Page
from dcf.report.pages.looks import planned_look_lines
from dcf.report.pages.study_labels import deviation_lines
from dcf.report.pages.traffic import interventions_of
from dcf.report.panels import run_panels
from dcf.report.wording import counted, listed
from dcf.run.planning.rehearsal import sample_episode
from dcf.stages import StageEntry
from dcf.stages.review import Review
from dcf.store.manifest import Manifest

_MARK = "[made up]"
MADE_UP_NOTE = (
    "Prompts are shown for one sample episode, with made-up replies that are the same for every "
    f"condition. A line marked {_MARK} depends on those replies, so real episodes differ there."
)
_ACTORS_ROLES = ("system", "user", "tool")
_TIMES = {1: "once", 2: "twice", 3: "three times"}


class _Message(NamedTuple):
    heading: str
    lines: tuple[str, ...] = ()

    def closest(self, messages: Sequence["_Message"]) -> "_Message":
        """The message of the same heading that shares most text with this, or else an empty one."""
        alike = [each for each in messages if each.heading == self.heading]
        return max(
            [_Message(self.heading), *alike],
            key=lambda other: sum(map(len, {*self.lines} & {*other.lines})),
        )


class SamplePrompts:
    """What a condition is told in a sample episode."""

    def __init__(self, manifest: Manifest, condition: str) -> None:
        calls = sample_episode(manifest, condition, variant=0)
        self._messages = _conversation(calls)
        # The same episode with other replies shows which lines depend on them.
        others = _conversation(sample_episode(manifest, condition, variant=1))
        self._other_positions = {
            position for each in others for line in _positions(each) for position in line
        }
        self._possible = {line for each in (*self._messages, *others) for line in each.lines}
        sent = Counter(tuple(_messages_of(request)) for request in _decisions(calls))
        self.samples = max(sent.values())
        """The most times that one request for a decision is sent."""

    def text(self, marked: bool) -> str:
        lines = []
        for message in self._messages:
            lines.append(f"[{message.heading}]")
            lines += self._marked(message) if marked else message.lines
        return "\n".join(lines)

    def changes_from(self, baseline: "SamplePrompts") -> list[Line]:
        """A diff of each message that only one of the two sends, against the other's closest."""
        was = [each for each in baseline._messages if each not in self._messages]
        now = [each for each in self._messages if each not in baseline._messages]
        pairs = [(new.closest(was), new) for new in now]
        paired = {old for old, _ in pairs}
        pairs = [(old, old.closest(now)) for old in was if old not in paired] + pairs
        # A change to a message that comes at every decision is shown once, whatever was made up.
        diffs: dict[tuple[Line, ...], list[Line]] = {}
        for diff in (self._diff(baseline, old, new) for old, new in pairs):
            diffs.setdefault(tuple(line for line in diff if not line.text.endswith(_MARK)), diff)
        return [line for diff in diffs.values() for line in diff]

    def _diff(self, baseline: "SamplePrompts", old: _Message, new: _Message) -> list[Line]:
        # A made-up line is no difference if other replies would bring it to the other condition.
        # A judge, for one, sees the same candidates in another order under each.
        removed = baseline._marked(old, blanked=self._possible if new.lines else ())
        added = self._marked(new, blanked=baseline._possible if old.lines else ())
        matcher = SequenceMatcher(None, old.lines, new.lines, autojunk=False)
        lines = []
        for kind, a, b, c, d in matcher.get_opcodes():
            if kind != "equal":
                lines += [Line(f"- {text}", "removed") for text in removed[a:b] if text.strip()]
                lines += [Line(f"+ {text}", "added") for text in added[c:d] if text.strip()]
        if lines and new.heading not in _ACTORS_ROLES:
            lines.insert(0, Line(f"[{new.heading}]", "verbatim"))
        return lines

    def _marked(self, message: _Message, blanked: Collection[str] = ()) -> list[str]:
        """The message's lines, with each that is made up marked, or blank if it is in `blanked`."""
        lines = []
        for text, positions in zip(message.lines, _positions(message), strict=True):
            is_fixed = PLACEHOLDER not in text and positions & self._other_positions
            if is_fixed or not text.strip():
                lines.append(text)
            else:
                lines.append("" if text in blanked else f"{text} {_MARK}")
        return lines


def _positions(message: _Message) -> list[set[tuple[str, int, str]]]:
    """Each line with its number from either end, since a reply may change how many there are."""
    return [
        {(message.heading, number - end, line) for end in (0, len(message.lines))}
        for number, line in enumerate(message.lines)
    ]


def _requests(calls: list[Call]) -> Iterator[tuple[str, Request]]:
    for call in calls:
        request = getattr(call.content, "request", call.content)
        if isinstance(request, Request) and not request.relayed:
            yield call.role, request


def _decisions(calls: list[Call]) -> list[Request]:
    return [request for role, request in _requests(calls) if request.invalidity and role != SCORING]


def _conversation(calls: list[Call]) -> list[_Message]:
    """The actor's conversation, and then each distinct message to another role."""
    longest = max(_decisions(calls), key=lambda request: len(request.messages))
    to_others = (
        message
        for role, request in _requests(calls)
        if not request.invalidity or role == SCORING
        for message in _messages_of(request, f", to the {role}")
    )
    return [*_messages_of(longest), *dict.fromkeys(to_others)]


def _messages_of(request: Request, addressee: str = "") -> Iterator[_Message]:
    for message in request.messages:
        if message.role == "assistant":
            yield _Message("the model's decision")
        else:
            yield _Message(message.role + addressee, tuple(message.content.split("\n")))


def design_page(manifest: Manifest) -> Page:
    protocol = manifest.protocol
    size = run_panels(manifest).planned_size(manifest)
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
    if protocol.share:
        page.append(Line("Conditions share each call until their requests differ."))
    if protocol.probe:
        page.append(Line("Where two of them part, each side is probed once."))
    page += planned_look_lines(manifest)
    if len(protocol.conditions) > 1:
        page.append(Line(MADE_UP_NOTE, "note"))
    return page + condition_differences(manifest)


def condition_differences(manifest: Manifest) -> Page:
    """How each condition differs from its baseline in a contrast, or else from the first."""
    protocol = manifest.protocol
    first, *others = protocol.conditions
    pairs = [sorted(c.weights, key=c.weights.__getitem__) for c in protocol.contrasts]
    baselines = {pair[1]: pair[0] for pair in reversed(pairs) if len(pair) == 2}
    prompts = {name: SamplePrompts(manifest, name) for name in protocol.conditions}
    page: Page = []
    for name in others:
        baseline = baselines.get(name, first)
        page.append(Line(f"How {name} differs from {baseline}", "heading"))
        page += _setting_changes(protocol.conditions[baseline], protocol.conditions[name])
        page += _prompt_changes(protocol, baseline, name, prompts)
    return page


def _setting_changes(old: Condition, new: Condition) -> Iterator[Line]:
    before, after = old.model_dump(mode="json"), new.model_dump(mode="json")
    if before == after:
        yield Line("In nothing: any difference between the two is chance.", "warning")
    if bool(before["review"]) != bool(after["review"]):
        yield Line(f"review: {'off -> on' if after['review'] else 'on -> off'}", "verbatim")
        neutral = Review().model_dump(mode="json", exclude={"reviewer_sampling"})
        for side in (before, after):
            side["review"] = {key: (side["review"] or neutral)[key] for key in neutral}
    if before.pop("stages") != after.pop("stages"):
        was, now = _stages(old), _stages(new)
        if was == now:
            now = "the same, with another instruction"
        yield Line(f"stages: {was} -> {now}", "verbatim")
    if before.pop("intervene") != after.pop("intervene"):
        yield Line(f"intervene: {interventions_of(old)} -> {interventions_of(new)}", "verbatim")
    for change in differences(before, after):
        yield Line(f"{change.path}: {shown(change.was)} -> {shown(change.now)}", "verbatim")


def _stages(condition: Condition) -> str:
    def described(entry: StageEntry) -> str:
        stated = entry.stage.model_dump(exclude_defaults=True, exclude={"name", "instruction"})
        if entry.debate:
            stated = entry.debate.model_dump(include={"agents", "rounds"}) | stated
        settings = ", ".join(f"{key} {shown(value)}" for key, value in stated.items())
        return f"{entry.name} ({settings})" if settings else entry.name

    return ", then ".join(map(described, condition.stages)) or "none"


def _prompt_changes(
    protocol: Protocol, baseline: str, name: str, prompts: Mapping[str, SamplePrompts]
) -> Iterator[Line]:
    old, new = prompts[baseline], prompts[name]
    changes = new.changes_from(old)
    extensions = {*own_code(protocol, baseline)} ^ {*own_code(protocol, name)}
    unseen = [f"the extension {each}" for each in sorted(extensions)]
    if protocol.conditions[baseline].agent or protocol.conditions[name].agent:
        unseen.insert(0, "the agent")
    same = "The same prompts from dcf" if unseen else "The same prompts"
    if old.samples != new.samples:
        was, now = (_TIMES.get(each.samples, f"{each.samples} times") for each in (old, new))
        subject = "A prompt is" if changes else f"{same},"
        yield Line(f"{subject} sampled {now} where {baseline} samples {was}.")
    elif not changes:
        yield Line(f"{same}.")
    yield from changes
    if unseen:
        who = listed(unseen)
        yield Line(
            f"The calls made by {who} are not shown here, since only a run shows them.", "note"
        )
