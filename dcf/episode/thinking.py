"""Telling a model's thinking from its answer, where a server leaves both in one text.

The markers are those of vLLM's and SGLang's reasoning parsers.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

_TAG = r"(?:seed:|mm:|ifm\|)?(?:think(?:ing|_fast|_faster|:\w+)?|thoughts?|reasoning)"
_CHANNEL = r"<\|channel\|>(?:{})[^<]{{0,80}}(?:<\|constrain\|>[^<]{{0,20}})?<\|message\|>"
_FORMS = (
    # DeepSeek, Qwen, GLM, Kimi, MiniMax, Seed, EXAONE, Gemma and others
    (f"<{_TAG}>", f"</{_TAG}>"),
    # gpt-oss, and the same with its special tokens stripped
    (_CHANNEL.format("analysis|commentary"), _CHANNEL.format("final")),
    (r"\A(?-i:analysis(?=[A-Z]))", "assistantfinal"),
    (r"<\|channel>(?:thought)?", r"<channel\|>"),  # Gemma 4
    (r"\[THINK\]", r"\[/THINK\]"),  # Magistral
    ("◁think▷", "◁/think▷"),  # Kimi
    (r"<\|open\|>think<\|sep\|>", r"<\|close\|>think<\|sep\|>"),  # Kimi K3
    (r"<\|START_THINKING\|>", r"<\|END_THINKING\|>"),  # Command
    (r"<\|think:start\|>", r"<\|think:end\|>"),  # Solar
    (r"<\|plamo:begin_think:plamo\|>", r"<\|plamo:end_think:plamo\|>"),
    (r"\AHere are my reasoning steps:", r"\[BEGIN FINAL RESPONSE\]"),  # Apriel
)
# Granite's closing words are plain English, and count only after its opening ones.
_GRANITE = re.compile(r"\s*Here(?: is|'s) my thought process:(.*)Here(?: is|'s) my response:", re.S)
_MARKER = re.compile(
    f"(?P<opens>{'|'.join(opens for opens, _ in _FORMS)})"
    f"|(?P<closes>{'|'.join(closes for _, closes in _FORMS)})"
    r"|\{\s*\"",
    re.I,
)
_LEFTOVERS = re.compile(
    r"<\|(?:end|return|call|(?:START|END)_(?:RESPONSE|TEXT))\|>|<\|start\|>assistant"
    r"|<\|(?:open|close)\|>response<\|sep\|>|\[END FINAL RESPONSE\]"
)
_DECODER = json.JSONDecoder(strict=False)
_MAX_FALSE_STARTS = 200


@dataclass(frozen=True)
class Parts:
    answer: str
    thinking: str = ""
    unended: bool = False
    """A thought was opened and never closed."""


def separate(text: str) -> Parts:
    """Split a text into answer and thinking. One with no thinking comes back unchanged."""
    if granite := _GRANITE.match(text):
        return Parts(text[granite.end() :].strip(), granite[1].strip())
    answer: list[str] = []
    thoughts: list[str] = []
    start, opened = 0, None
    for marker in _markers(text):
        if marker["opens"]:
            opened = opened or marker
            continue
        if opened:
            answer.append(text[start : opened.start()])
            thoughts.append(text[opened.end() : marker.start()])
        else:
            # Some chat templates open the thought themselves, so all so far was thought.
            thoughts += [*answer, text[start : marker.start()]]
            answer = []
        start, opened = marker.end(), None
    # In mid-sentence, a tag that never closes is only being spoken of.
    unended = bool(opened and _begins_a_sentence(text[start : opened.start()]))
    if opened and unended:
        answer.append(text[start : opened.start()])
        thoughts.append(text[opened.end() :])
    else:
        answer.append(text[start:])
    if not thoughts:
        return Parts(text)
    return Parts(_tidy(answer), _tidy(thoughts), unended)


def _markers(text: str) -> Iterator[re.Match[str]]:
    """The markers outside JSON objects, whose strings may speak of anything."""
    index = false_starts = 0
    while match := _MARKER.search(text, index):
        index = match.end()
        if match.lastgroup:
            yield match
        elif false_starts < _MAX_FALSE_STARTS:
            try:
                index = _DECODER.raw_decode(text, match.start())[1]
            except (ValueError, RecursionError):
                false_starts += 1


def _begins_a_sentence(before: str) -> bool:
    return _LEFTOVERS.sub("", before.rpartition("\n")[2]).strip()[-1:] in ("", ".", "!", "?", ":")


def _tidy(pieces: list[str]) -> str:
    return "\n".join(filter(None, (_LEFTOVERS.sub("", piece).strip() for piece in pieces)))
