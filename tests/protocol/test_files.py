"""Protocols and environments as people type them."""

import json
from pathlib import Path

import jsonschema
import pytest
import yaml
from helpers import RIG, ROOT, cli, flat, protocol, write

from dcf import InputError, run_study
from dcf.cli.design import FileKind, schema_of
from dcf.files.document import bundled, parse_value
from dcf.protocol.loader import load_protocol
from dcf.protocol.overrides import parse_overrides
from dcf.tasks.machine.environment import load_environment

SAME = {
    "byte-order mark": RIG.encode("utf-8-sig"),
    "CRLF": RIG.replace("\n", "\r\n").encode(),
    "UTF-16": RIG.encode("utf-16"),
    "UTF-16 unmarked": RIG.encode("utf-16-le"),
    "exponent": RIG.replace("W0: 0.05", "W0: 5e-2").encode(),
    "quoted": RIG.replace("setup: 12", 'setup: "12"').replace("max: 4", "max: '4'").encode(),
    "percent": RIG.replace("0.35", "35%").encode(),
    "fraction": RIG.replace("0.25", "1/4").encode(),
    "minus sign": RIG.replace("-40", "−40").encode(),
    "bare rule": RIG.replace("[{set: {pressure: 0}}]", "{set: {pressure: 0}}").encode(),
    "reordered": RIG.replace("W0: 62, W1: -40", "W1: -40, W0: 62")
    .replace("[0, 1]", "[1, 0]")
    .encode(),
    "markers": f"---\n{RIG}...\n".encode(),
}


@pytest.mark.parametrize("variant", SAME)
def test_an_environment_reads_the_same_however_it_is_typed(variant):
    Path("rig.yaml").write_bytes(SAME[variant])
    assert (
        load_environment("rig.yaml").model_dump_json()
        == load_environment("pressure-rig").model_dump_json()
    )


def test_names_that_yaml_would_take_for_booleans_or_numbers():
    text = (
        RIG.replace("PUMP", "ON")
        .replace("BYPASS", "NO")
        .replace("W0", "010")
        .replace("VENT", "NULL")
    )
    environment = load_environment(write("rig.yaml", text))
    assert environment.operations == ("ON", "WAIT", "NULL")
    assert environment.configurations["one-test"].payoffs["NO"]["010"] == 25


def test_anchors_merge_and_a_name_may_be_used_again():
    text = "- &a {x: 1}\n- {<<: *a, y: 2}\n- &a {x: 3, y: 4}\n- {<<: *a, y: 5}\n"
    assert parse_value(text, "file")[1::2] == [{"x": "1", "y": "2"}, {"x": "3", "y": "5"}]


def line_of(text):
    return RIG[: RIG.index(text)].count("\n") + 1


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("reading:", "raeding:", "unknown key. Did you mean 'reading'"),
        ("W0: 0.35, W1", "W0: 0.45, W1", "priors sum to 1.1, not 1"),
        ("W0: 0.05, W1: 0.05", "W0: 0, W1: 0.1", "greater than 0"),
        ("setup: 12", "setup: '1,5'", "Use a point for decimals"),
        ("setup: 12", "setup: .nan", "not a number"),
        ("setup: 12", "setpu: 12", "Did you mean 'setup'"),
        ("version: 1", "name: again", "already set on line"),
        ("  heat: {start", "\theat: {start", "indented with a tab"),
        ("WAIT: [{add", "WIAT: [{add", "Did you mean 'WAIT'"),
        ("set: {heat: 0}", "set: {haet: 0}", "Did you mean 'heat'"),
        ("W0: 62, W1: -40, ", "W0: 62, ", "Add W1"),
        ("version: 1", "version:\xa01", "no-break space"),
        ("format: 1", "format: 2", "Upgrade dcf"),
        ("PUMP, WAIT, VENT", "PUMP, WAIT, VENT, pump", "repeats an earlier name"),
    ],
)
def test_a_mistake_gets_its_line_and_its_cure(old, new, message):
    with pytest.raises(InputError, match=rf"rig.yaml:{line_of(old)}: .*{message}"):
        load_environment(write("rig.yaml", RIG.replace(old, new, 1)))


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 30))


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("# " + "x" * 600_000, "512 KB"),
        ("a: " + "[" * 100_000, "32 levels"),
        ("a: &a [*a]", "32 levels"),
        (BOMB, "50,000 values"),
    ],
    ids=["size", "nesting", "loop", "aliases"],
)
def test_limits(text, limit):
    with pytest.raises(InputError, match=f"limit of {limit}"):
        load_protocol(write("big.yaml", text))


def test_validate_reports_every_error_at_once():
    text = """\
        format: 1
        name: trial
        blcoks: 3
        seed: soon
        conditions:
          a: {tools: [predcit]}
          b:
            sampling: {temprature: 1}
            instruction: "{{ wrold }}"
        contrasts:
          - b - c
        """
    errors = cli("validate", write("bad.yaml", text), status=2).stderr.splitlines()
    found = {int(error.split(":")[1]): error for error in errors}
    expected = {
        3: "'blocks'",
        4: "not a number",
        6: "'predict'",
        8: "'temperature'",
        9: "wrold",
        11: "'c'",
    }
    assert found.keys() == expected.keys()
    assert all(text in found[line] for line, text in expected.items())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"blocks": 10**9}, "limit of 10,000"),
        ({"extends": "trial.yaml"}, "loop"),
        ({"extends": "benchmrak"}, "Did you mean 'benchmark'"),
        ({"environment": "nowhere.yaml"}, "neither a file nor"),
        ({"prompts": {"sytsem": "x"}}, "Did you mean 'system'"),
        ({"defaults": {"review": None}}, "review: true"),
        ({"defaults": {"fields": ["kind"]}}, "operations, action"),
        ({"contrasts": ["only"]}, "sum to 0"),
        ({"conditions": {"a": {}, "b": {"instruction": "x"}}, "fork": True}, "identical first"),
    ],
)
def test_a_protocol_that_cannot_be_meant_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        load_protocol(protocol(**settings))


def hash_of(text):
    write("rig.yaml", text[1])
    return load_protocol(write("p.yaml", text[0])).protocol.hash


PLAIN = (
    "format: 1\nname: p\nenvironment: rig.yaml\nconditions:\n  a: {}\n  b: {instruction: Think.}\n"
)


def test_the_hash_follows_meaning_and_not_spelling():
    plain = hash_of((PLAIN, RIG))
    respelt = "# Hello\nconditions:\n  a:\n  b:\n    instruction: 'Think.'\n"
    respelt += "blocks: '10'\nmargin: 2.0\nquestion: Why?\n"
    respelt += "environment: pressure-rig\nname: p\nformat: 1\nbudgets:\n"
    assert hash_of((respelt.replace("\n", "\r\n"), RIG)) == plain
    rig = yaml.safe_load(RIG)

    def reversed_at(*path):
        data = part = yaml.safe_load(RIG)
        for key in path[:-1]:
            part = part[key]
        part[path[-1]] = dict(reversed(part[path[-1]].items()))
        return yaml.safe_dump(data, sort_keys=False)

    assert hash_of((PLAIN, yaml.safe_dump(dict(reversed(rig.items())), sort_keys=False))) == plain
    assert hash_of((PLAIN, reversed_at("state"))) == plain
    changed = [
        (PLAIN.replace("Think.", "Think!"), RIG),
        (PLAIN.replace("  a: {}\n", "") + "  a: {}\n", RIG),
        (PLAIN + "prompts: {error_empty: Nothing came.}\n", RIG),
        (PLAIN + "seed: 2\n", RIG),
        (PLAIN, RIG.replace("W0: 62", "W0: 63")),
        (PLAIN, reversed_at("mechanisms")),
        (PLAIN, reversed_at("configurations")),
        (PLAIN, reversed_at("configurations", "one-test", "payoffs")),
    ]
    assert len({plain, *map(hash_of, changed)}) == len(changed) + 1


def test_no_release_changes_a_bundled_protocols_hash():
    hashes = {
        name: load_protocol(name).protocol.hash[:12]
        for name in bundled("protocol")
        if name != "base"
    }
    assert hashes == {
        "benchmark": "79cfdfb02186",
        "equal-spend": "eadb4159f999",
        "evidence-ladder": "2ea6dafc7b5a",
        "explicit-falsification": "18cf2ed91dda",
        "hard-benchmark": "eeff12ff0f28",
        "integrated-consequences": "e23e47967c3c",
        "optional-predict": "fc0995227b1c",
    }


def test_the_reported_protocols_use_nothing_that_a_users_cannot():
    for name in ("explicit-falsification", "optional-predict", "integrated-consequences"):
        copy = write("mine.yaml", bundled("protocol")[name].read_text(encoding="utf-8"))
        assert load_protocol(copy).protocol == load_protocol(name).protocol


def test_extending_states_only_what_differs():
    conditions = {
        "structured-planner": "drop",
        "explicit-falsification": {"tools": "predict"},
        "new": None,
    }
    file = protocol(
        conditions, extends="explicit-falsification", contrasts=["new - explicit-falsification"]
    )
    result = load_protocol(file).protocol
    assert list(result.conditions) == ["explicit-falsification", "new"]
    assert "counterevidence" in result.conditions["explicit-falsification"].instruction
    assert result.conditions["explicit-falsification"].tools == ("predict",)
    assert not result.reported.contrasts


def test_factors_expand_to_the_same_design_as_study_two():
    written = load_protocol("optional-predict").protocol
    instruction = written.conditions["explicit-falsification"].instruction
    factors = {
        "tool": {"none": None, "predict": {"tools": ["predict"]}},
        "style": {"plan": None, "falsify": {"instruction": instruction}},
    }
    contrasts = [{"effect": ["style", "tool"]}, {"effect": "style"}, {"effect": "tool"}]
    data = {"format": 1, "name": "f", "factors": factors, "contrasts": contrasts}
    expanded = load_protocol(write("f.yaml", yaml.safe_dump(data, sort_keys=False))).protocol
    assert list(expanded.conditions) == [
        "none+plan",
        "none+falsify",
        "predict+plan",
        "predict+falsify",
    ]
    assert list(expanded.conditions.values()) == list(written.conditions.values())
    weights = [[1, -1, -1, 1], [-0.5, 0.5, -0.5, 0.5], [-0.5, -0.5, 0.5, 0.5]]
    for design in (written, expanded):
        assert [list(contrast.weights.values()) for contrast in design.contrasts] == weights


@pytest.mark.parametrize(
    "template",
    [
        "{{ ''.__class__.__mro__ }}",
        "{{ operations.append('X') }}",
        "{{ 'a' * 10**9 }}",
        "{% include '/etc/hostname' %}",
        "{{ world }}",
        "{{ operations | random }}",
    ],
)
def test_templates_are_sandboxed(template):
    with pytest.raises(InputError, match="template"):
        run_study(protocol({"a": {"instruction": template}}))


@pytest.mark.slow
def test_init_writes_files_that_run_as_they_stand():
    cli("init")
    cli("init", "--environment")
    assert "valid environment" in cli("validate", "environment.yaml").stdout
    differences = flat(cli("validate", "study.yaml").stdout)
    assert "How self-critique differs from neutral-review" in differences
    assert "+ Criticise it" in differences
    result = cli("run-study", "study.yaml", "--blocks", 2, "--set", "environment=environment.yaml")
    assert "self-critique - neutral-review" in result.stdout
    assert "exists already" in cli("init", status=2).stderr


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["protocol", "environment"])
def test_the_published_schemas_are_current_and_admit_our_files(kind):
    schema = json.loads((ROOT / f"schemas/{kind}.schema.json").read_text())
    assert schema == schema_of(FileKind(kind))
    extra = [ROOT / "examples/own-aid/study.yaml"] if kind == "protocol" else []
    for path in [*bundled(kind).values(), ROOT / f"protocols/starters/{kind}.yaml", *extra]:
        data = yaml.safe_load(path.read_text(encoding="utf-8"))
        jsonschema.validate(data, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(data | {"nmae": "x"}, schema)


def test_null_takes_back_a_default_and_a_reviewer_inherits_sampling():
    conditions = {
        "a": {"sampling": None, "review": {"reviewer": "self"}},
        "b": {"sampling": {"temperature": None}, "review": {"reviewer": "sim/robust"}},
    }
    file = protocol(conditions, defaults={"sampling": {"temperature": 0.5, "max_tokens": 99}})
    a, b = load_protocol(file).protocol.conditions.values()
    assert (a.sampling.temperature, b.sampling.temperature) == (0.5, None)
    assert (a.review.reviewer_sampling, b.review.reviewer_sampling) == (a.sampling, b.sampling)


def test_set_takes_sentences_and_lists_but_no_new_condition():
    overrides = parse_overrides(
        ["conditions.neutral.instruction=Think: hard #1", "tools=[predict]"]
    )
    condition = load_protocol("evidence-ladder", overrides | {"fork": False}).protocol.conditions[
        "neutral"
    ]
    assert (condition.instruction, condition.tools) == ("Think: hard #1", ("predict",))
    for path, cure in (
        ("conditions.nuetral.tools", "'neutral'"),
        ("temperature", "sampling.temperature"),
    ):
        with pytest.raises(InputError, match=cure):
            load_protocol("evidence-ladder", {path: "1"})


def test_a_bare_review_setting_does_not_turn_a_control_into_a_treatment():
    file = protocol({"control": {}, "reviewed": {"review": True}})
    aid = {"review.aids": ["posterior"]}
    with pytest.raises(InputError, match=r"in control too.*conditions\.reviewed\.review\.aids"):
        load_protocol(file, aid)
    for reference, overrides in ((file, {"review": "true"} | aid), ("benchmark", aid)):
        conditions = load_protocol(reference, overrides).protocol.conditions
        assert {condition.review.aids for condition in conditions.values()} == {("posterior",)}


def test_a_path_starts_from_its_file_or_from_the_working_folder_if_a_flag_gave_it():
    folder = Path("--set aside")
    folder.mkdir()
    write(folder / "rig.yaml", RIG)
    write("other.yaml", RIG)
    file = str(Path(protocol(environment="rig.yaml")).rename(folder / "trial.yaml"))
    loaded = load_protocol(file, {"environment": "other.yaml"})
    assert loaded.protocol.setup == load_protocol(file).protocol.setup
