"""Parquet, conversations, images, and other values that are not text."""

import base64
import datetime
import io
import json
from decimal import Decimal
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest
from helpers import cli, flat, protocol, run_on, write
from loopback import DIRECT, Say
from PIL import Image

import dcf
from dcf.run.stored.verify import verify_run

CHAT = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Think of 3."},
    {"role": "assistant", "content": "Done."},
    {"role": "user", "content": "Add 4."},
]


def png():
    Image.new("RGB", (8, 8), "red").save(data := io.BytesIO(), "PNG")
    return data.getvalue()


URL = f"data:image/png;base64,{base64.b64encode(png()).decode()}"
PICTURE = {"type": "image_url", "image_url": {"url": URL}}


def text(words):
    return {"type": "text", "text": words}


def study(prompt, row=None, conditions=None, **task):
    if row:
        write("items.jsonl", json.dumps({"answer": 7} | row))
    given = {"items": "items.jsonl", "prompt": prompt, "target": "answer", "scorer": "number"}
    return protocol(conditions, task=given | task)


def sent(server, file, dialect=DIRECT):
    server.script = lambda seen: Say("Score: 1" if "to grade" in str(seen.body) else "It is 7.")
    run_on(server, dialect, file)
    assert dcf.analyze("run").conditions["only"].score == 1
    assert verify_run(Path("run"))
    return [seen.body["messages"] for seen in server.seen]


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        ("{{ v }}", '{"a": ["é", true, null]}'),
        ("{{ v.a[1:] }} {{ v.a[1] }}", "[true, null] true"),
        ("{{ 'v: ' ~ v.a }}", 'v: ["é", true, null]'),
        ("{{ [v, v] | join(' ') }}", '{"a": ["é", true, null]} {"a": ["é", true, null]}'),
        ("{{ v | tojson }}", '{"a": ["\\u00e9", true, null]}'),
        ("Rate this:\n{{ chat[1:3] }}", "Rate this:\n[user]\nThink of 3.\n\n[assistant]\nDone."),
    ],
)
def test_no_value_is_written_as_python(server, prompt, expected):
    file = study(prompt, {"v": {"a": ["é", True, None]}, "chat": CHAT})
    assert sent(server, file) == [[{"role": "user", "content": expected}]]


@pytest.mark.parametrize("is_sharegpt", [False, True])
def test_a_conversation_is_sent_as_its_turns(server, is_sharegpt):
    names = {"user": "human", "assistant": "gpt", "system": "system"}
    other = [{"from": names[turn["role"]], "value": turn["content"]} for turn in CHAT]
    row, conditions = {"chat": other if is_sharegpt else CHAT}, {"only": {"instruction": "Think."}}
    assert sent(server, study("{{ chat }}\nEnd with the number.", row, conditions)) == [
        [
            {"role": "system", "content": "Be brief.\n\nThink."},
            *CHAT[1:3],
            {"role": "user", "content": "Add 4.\n\nEnd with the number."},
        ]
    ]


@pytest.mark.parametrize(
    ("prompt", "value", "task"),
    [
        ("Count {{ v }} now.", "red.png", {"images": "v"}),
        ("{{ 'Count ' ~ v | join ~ ' now.' }}", ["red.png"], {"images": "v"}),
        ("Count {{ v }} now.", URL, {}),
        ("{{ v }}", [{"role": "user", "content": [text("Count"), PICTURE, text("now.")]}], {}),
    ],
)
def test_an_image_is_sent_in_its_place_and_shown_to_the_judge(server, prompt, value, task):
    Path("red.png").write_bytes(png())
    asked, judged = sent(server, study(prompt, {"v": value}, scorer="judge", **task))
    before, image, after = asked[0]["content"]
    assert (before["text"].strip(), image, after["text"].strip()) == ("Count", PICTURE, "now.")
    assert PICTURE in judged[-1]["content"]
    assert Path("run/journal.jsonl").read_text().count(URL) == 1
    assert "base64" not in cli("show", "run", "1").stdout


@pytest.mark.slow
def test_an_image_reaches_another_provider_in_its_own_form(server, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "key-for-the-loopback-server")
    [[turn]] = sent(server, study("{{ v }}", {"v": URL}), "anthropic")
    assert turn["content"][0]["source"]["data"] == URL.partition(",")[2]


def test_parquet_gives_what_json_lines_would(server):
    row = {"messages": CHAT, "image": {"bytes": png(), "path": "a.png"}, "answer": 7}
    row |= {"day": datetime.date(2026, 1, 2), "price": Decimal("1.50"), "gap": float("nan")}
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist([row]), "items.parquet")
    prompt = "{{ messages }} {{ image }} {{ day }} {{ price }} {{ gap or 'none' }}"
    [[*earlier, last]] = sent(server, study(prompt, items="items.parquet"))
    assert earlier == CHAT[:3]
    assert last["content"] == [text("Add 4.\n\n"), PICTURE, text(" 2026-01-02 1.50 none")]
    cli("init", "--task", "items.parquet")
    assert "{{ messages }}\\n{{ image }}" in Path("study.yaml").read_text()


@pytest.mark.parametrize(
    ("value", "more", "message"),
    [
        (CHAT[:3], {}, "does not end with the user's turn"),
        ([{"role": "user", "content": [{"type": "input_audio"}]}], {}, "neither text nor image"),
        ({"type": "image", "image": "a.png"}, {}, "is no URL"),
        ("none.png", {"images": "v"}, "items.jsonl:1: none.png is no file"),
        ("items.jsonl", {"images": "v"}, "is no PNG, JPEG, GIF or WebP image"),
        (URL, {"conditions": {"a": {"agent": {"command": "cat"}}}}, "an agent reads only text"),
        ("v", {"items": "text.parquet"}, "cannot be read as Parquet"),
    ],
)
def test_what_cannot_be_sent_is_refused(value, more, message):
    write("text.parquet", "v,answer\n")
    assert message in flat(cli("validate", study("{{ v }}", {"v": value}, **more), status=2).stderr)


def test_an_images_name_alone_gets_a_warning():
    assert "add `images: v`" in flat(cli("validate", study("{{ v }}", {"v": "a.png"})).stderr)


def parquet(**columns):
    pyarrow.parquet.write_table(pyarrow.table(columns), "items.parquet")
    return "items.parquet"


@pytest.mark.parametrize(
    ("targets", "reply", "task", "score"),
    [
        ([0, 1, 1, 3], "B. 4", {"scorer": "choice", "choices": "options"}, 0.5),
        ([0, 1, 1, 3], "B. 4", {"scorer": "choice", "choices": list("ABCD")}, 0.5),
        (pyarrow.array([0.1], pyarrow.float32()), "0.1", {}, 1),
        ([datetime.datetime(2020, 1, 5)], "2020-01-05", {"scorer": "exact"}, 1),
    ],
)
def test_a_parquet_target_means_what_its_author_wrote(server, targets, reply, task, score):
    server.script = lambda seen: Say(reply)
    items = parquet(answer=targets, options=[["1", "4", "2", "6"]] * len(targets))
    run = run_on(server, DIRECT, study("{{ options }}", items=items, **task))
    assert dcf.analyze(run).conditions["only"].score == score


def test_images_as_hugging_face_stores_them_are_sent(server):
    Image.new("RGB", (8, 8), "red").save(data := io.BytesIO(), "TIFF")
    Path("red.png").write_bytes(png())
    row = {"answer": [7], "scan": [[{"bytes": data.getvalue(), "path": None}]]}
    sent(server, study("{{ scan }}", items=parquet(**row)))
    assert "data:image/png" in str(server.seen[0].body)
    row = {"photo": {"bytes": None, "path": "red.png"}}
    assert (
        "[image " in cli("run-study", study("{{ photo }}", row, images="photo"), "--dry-run").stdout
    )


def test_an_image_that_the_prompt_leaves_out_is_named():
    done = cli("validate", study("{{ q }}", {"q": "What?", "photo": URL}, images="photo"))
    assert "does not send the image in 'photo'" in flat(done.stdout + done.stderr)


def test_a_file_of_columns_is_not_taken_for_one_item():
    file = study("{{ q }}", {"q": ["3 + 4", "4 + 4"], "answer": [7, 8]})
    assert "whole columns" in cli("validate", file, status=2).stderr
