from pathlib import Path

import pytest
import yaml
from helpers import cli, cli_json, flat, protocol, small_rig, write


def analysed(control, treated, model="sim/optimal", **settings):
    conditions = {"a": {"simulated": control}, "b": {"simulated": treated}}
    file = protocol(conditions, environment=small_rig(), blocks=4, **settings)
    cli("run-study", file, "--model", model, "--out", "run")
    return cli_json("analyze", "run")["studies"][0]


def test_optimal_play_is_named_a_ceiling_and_no_cache_is_blamed():
    study = analysed({}, {})
    ceiling, identical = study["warnings"]
    assert "ceiling" in ceiling
    assert "--set environment=hard-benchmark" in ceiling
    assert ceiling in study["contrasts"][0]["caveats"]
    assert "identical" in identical
    assert "cache" not in identical
    assert "ceiling" in cli("power", "run", status=2).stderr


@pytest.mark.slow
def test_the_control_decides_the_ceiling_and_power_repeats_it():
    (ceiling,) = analysed({}, {"random_move": 0.5})["warnings"]
    assert cli_json("power", "run")["warnings"] == [ceiling]
    assert "At the ceiling" in flat(cli("power", "run").stdout)


def test_a_control_with_room_gets_no_warning():
    assert not analysed({"random_move": 0.5}, {})["warnings"]


@pytest.mark.parametrize(
    ("plain", "named"),
    [({"simulated": {}}, "plain"), ({"simulated": {"random_move": 0.15}}, None), (None, None)],
)
@pytest.mark.slow
def test_a_vote_control_is_judged_by_the_plain_condition(plain, named):
    vote = (plain or {}) | {"stages": [{"vote": 9}]}
    conditions = {"b": {"review": True}, "vote": vote} | ({"plain": plain} if plain else {})
    file = protocol(conditions, environment=small_rig(), blocks=6, contrasts=["b - vote"])
    cli("run-study", file, "--model", "sim/optimal", "--out", "run")
    study = cli_json("analyze", "run")["studies"][0]
    assert study["conditions"]["vote"]["adjusted_score"] > study["baselines"]["optimal"] - 2
    ceilings = [text.split()[3] for text in study["warnings"] if text.startswith("At the ceiling")]
    assert ceilings == ([named] if named else [])


@pytest.mark.slow
def test_votes_that_pass_every_item_are_no_ceiling_where_one_sample_does_not():
    cli("init", "--task", "task.yaml")
    votes = {f"vote-{n}": {"stages": [{"vote": n}]} for n in (9, 11)}
    task = yaml.safe_load(Path("task.yaml").read_text())["task"]
    settings = {"task": task, "defaults": {"simulated": {"accuracy": 0.85}}}
    file = protocol({"plain": {}, **votes}, contrasts=["vote-11 - vote-9"], **settings)
    cli("run-study", file, "--out", "run")
    study = cli_json("analyze", "run")["studies"][0]
    assert min(study["conditions"][name]["score"] for name in votes) > 0.95
    assert study["contrasts"][0]["no_room"] is None


def test_a_contrast_in_spend_has_no_ceiling():
    study = analysed({}, {}, contrasts=[{"compare": "b - a", "metric": "tokens"}])
    assert study["contrasts"][0]["no_room"] is None


def test_play_below_never_testing_is_a_floor():
    study = analysed({"wrong_action": 0.9}, {"wrong_action": 0.8})
    assert "floor" in study["warnings"][0]
    assert study["contrasts"][0]["no_room"]["kind"] == "floor"


def test_never_testing_is_no_floor_and_may_be_a_cache():
    (warning,) = analysed({}, {}, "sim/never-test")["warnings"]
    assert "cache" in warning


@pytest.mark.parametrize(
    ("passed", "flags", "kind"),
    [(38, (), "ceiling"), (1, (), "floor"), (20, (), None), (38, ("--lower-is-better",), "floor")],
)
def test_items_in_a_file(passed, flags, kind):
    rows = [f"{n},a,{int(n < passed)}\n{n},b,{int(n <= passed)}\n" for n in range(40)]
    file = write("results.csv", "item,condition,score\n" + "".join(rows))
    study = cli_json("analyze", file, *flags)["studies"][0]
    assert (study["contrasts"][0]["no_room"] or {}).get("kind") == kind
    assert [kind in text for text in study["warnings"]] == [True] * bool(kind)
    assert cli_json("power", file, "--effect", 0.1, *flags)["warnings"] == study["warnings"]


@pytest.mark.slow
@pytest.mark.parametrize(("accuracy", "kind"), [(1, "ceiling"), (0, "floor")])
def test_items_in_a_run(accuracy, kind):
    cli("init", "--task", "task.yaml")
    setting = f"simulated={{accuracy: {accuracy}, mend: 0, spoil: 0}}"
    cli("run-study", "task.yaml", "--model", "sim/noisy", "--set", setting, "--out", "run")
    study = cli_json("analyze", "run")["studies"][0]
    assert any(kind in text for text in study["warnings"])
    assert any(kind in text for text in study["contrasts"][0]["caveats"])


@pytest.mark.parametrize(("middle", "who"), [(0, "a and c"), (1, "every condition compared")])
def test_a_ceiling_names_its_conditions_unless_all_are_at_it(middle, who):
    file = write("results.csv", "item,a,b,c\n" + "".join(f"{n},1,{middle},1\n" for n in range(9)))
    (warning,) = cli_json("analyze", file)["studies"][0]["warnings"]
    assert f"9 of 9 items are passed by {who}." in warning
