"""Results over items from elsewhere: reading, pairing, the gate, power and the report."""

import json
from pathlib import Path

import numpy as np
import pytest
from helpers import cli, cli_json, flat, protocol, write
from result_files import NEW, OLD, counted, long_rows, table

import dcf


def assert_is_the_example(study):
    (contrast,) = study.contrasts
    assert (study.items, study.pass_fail, contrast.wins, contrast.losses) == (12, True, 5, 1)
    assert contrast.estimate == pytest.approx(1 / 3)


@pytest.mark.parametrize("words", [("False", "TRUE"), ("fail", "pass"), "IC", ("0.0", "100%")])
def test_scores_are_read_as_people_write_them(words):
    rows = [(i, name, words[score]) for i, name, score in long_rows()]
    assert_is_the_example(dcf.analyze(table("id,model,score_match", rows)))


def test_a_wide_table_keeps_text_and_spend_out_of_its_systems():
    rows = [(i, "why?", *pair, 10, 30) for i, pair in enumerate(zip(OLD, NEW, strict=True))]
    study = dcf.analyze(table("id,question,Old,New,old_tokens,new_tokens", rows))
    assert_is_the_example(study)
    assert study.contrasts[0].name == "New - Old"
    assert study.contrasts[0].extra_spend["tokens"].estimate == 20
    assert study.contrasts[0].extra_spend["usd"] is None


def test_a_row_of_totals_is_not_an_item():
    rows = [*zip(range(12), OLD, NEW, strict=True), ("Total", sum(OLD), sum(NEW))]
    with pytest.raises(dcf.InputError, match="row 14: 'Total' sums up"):
        dcf.analyze(table("id,old,new", rows))


def test_json_lines_pair_by_id_and_check_the_documents_hash():
    def samples(name, scores, shift=0):
        rows = [{"doc_id": i, "doc_hash": i + shift, "metrics": ["em"], "em": s} for i, s in scores]
        return write(name, "\n".join(map(json.dumps, rows)))

    old = samples("old.jsonl", enumerate(OLD))
    assert_is_the_example(dcf.compare(old, samples("new.jsonl", list(enumerate(NEW))[::-1])))
    with pytest.raises(dcf.InputError, match="line 1: doc_id '0' names two different questions"):
        dcf.compare(old, samples("new.jsonl", enumerate(NEW), shift=1))


def test_rows_that_differ_in_another_column_are_named_and_the_advice_works():
    rows = [(*row, "strict") for row in long_rows()] + [(*r, "loose") for r in long_rows(OLD, OLD)]
    file = table("id,model,score,filter", rows)
    (warning,) = dcf.analyze(file).warnings
    assert "--where 'filter=strict'" in warning and "--key-column 'filter'" in warning
    assert_is_the_example(dcf.analyze(file, where="filter=strict"))
    assert dcf.analyze(file, key_column="filter").items == 24


def test_ids_that_differ_in_case_are_merged_only_to_pair_them():
    rows = [(f"{'aA'[i % 2]}{i // 2}", name, score) for i, name, score in long_rows()]
    assert_is_the_example(dcf.analyze(table("id,model,score", rows)))
    rows = [(f"{'aA'[name == 'new']}{i}", name, score) for i, name, score in long_rows()]
    study = dcf.analyze(table("id,model,score", rows))
    assert study.items == 12 and "merged" in study.warnings[0]


def test_a_failed_or_missing_item_is_named_and_dropped_only_on_request():
    rows = [(*row, "") for row in long_rows()] + [("x", "old", 1, ""), ("x", "new", 0, "timeout")]
    file = table("id,model,score,error", [*rows, ("y", "old", 1, "")])
    assert "row 27: it ended in an error (timeout)" in flat(cli("analyze", file, status=2).stderr)
    study = dcf.analyze(file, drop_missing=True)
    assert_is_the_example(study)
    assert (study.dropped, study.left_out) == (("x", "y"), 3)


def test_a_row_is_found_after_cells_of_several_lines():
    with pytest.raises(dcf.InputError, match="row 5: score 'maybe' is not a number"):
        dcf.analyze(write("a.csv", 'id,model,score,text\n1,a,1,"x\ny\nz"\n1,b,maybe,w\n'))


def test_an_outcome_is_never_its_own_weight():
    file = table("block,condition,weight", [(0, "a", 10), (0, "a", 10), (0, "b", 2), (0, "b", 16)])
    assert dcf.analyze(file, utility_column="weight").contrasts[0].estimate == -1


def test_the_size_of_the_unit_changes_no_verdict():
    def result(scale):
        file = table("id,model,score", long_rows(scale * np.arange(30), scale * np.arange(20, 50)))
        return dcf.analyze(file, score_range=f"0,{50 * scale}").contrasts[0]

    assert result(1e-11).p_value == pytest.approx(result(1).p_value)
    assert result(1e-11).verdict == "better"


def test_lower_is_better_reverses_the_verdict_and_not_the_sign():
    (contrast,) = dcf.analyze(counted(20, 2, 50), lower_is_better=True, margin=0.1).contrasts
    assert (contrast.verdict, contrast.wins, contrast.losses) == ("worse", 2, 20)
    assert (contrast.estimate, contrast.not_worse) == (0.36, False)


@pytest.mark.parametrize(
    ("counts", "met"),
    [
        ((4, 0, 40), {"not-worse"}),
        ((0, 0, 20), set()),
        ((30, 2, 100), {"better", "not-worse"}),
        ((0, 12, 1000), {"not-worse", "equivalent"}),
        ((2, 30, 100), set()),
    ],
)
def test_the_gate_passes_only_what_is_shown(counts, met):
    for requirement in ("better", "not-worse", "equivalent"):
        flags = ["--margin", 0.05, "--require", requirement]
        assert cli_json("analyze", counted(*counts), *flags, status=int(requirement not in met))


def test_a_gate_that_could_never_pass_is_refused_before_any_call():
    cli("init", "study.yaml", "--task")
    done = cli("run-study", "study.yaml", "--require", "not-worse", "--out", "run", status=2)
    assert "needs a margin" in done.stderr
    cli("run-study", protocol(), "--require", "better", "--out", "run", status=2)
    assert not Path("run").exists()
    cli("run-study", "study.yaml", "--require", "not-worse", "--set", "margin=0.5")
    assert "whole range" in cli("analyze", counted(1, 1, 9), "--margin", 2, status=2).stderr


def test_the_items_that_power_names_reach_the_verdict_that_often():
    (need,) = cli_json("power", counted(400, 200, 2000), "--effect", 0.1)["needs"]
    # McNemar's test with 30% of items differing needs about 240, and its exact form a few more.
    assert need["passes"] == 1 and 235 < need["items"] < 270


@pytest.mark.slow
def test_more_passes_save_items_only_where_passes_differ():
    def needed(is_noisy):
        scores = np.random.default_rng(0).integers(0, 2, (2, 2, 300))
        rows = [(*row, n) for n in (0, 1) for row in long_rows(*scores[n * is_noisy])]
        plan = cli_json("power", table("id,model,score,epoch", rows), "--effect", 0.1)
        return {need["passes"]: need["items"] for need in plan["needs"]}

    noisy, same = needed(True), needed(False)
    assert noisy[4] < noisy[1] / 2 and same[4] > 0.9 * same[1]


@pytest.mark.slow
def test_a_report_of_files_is_light_and_shows_nothing_of_a_solver():
    dice = np.random.default_rng(0)
    for name in ("old", "new"):
        table("id,score", enumerate(dice.integers(0, 2, 100_000)), f"{name}.csv")
    cli("report", "old.csv", "new.csv")
    page = Path("report.html").read_text()
    assert "100,000 items, 1 pass" in page and "one unseen episode" in page and "items won" in page
    assert len(page) < 6 * 100_000  # It holds every item.
    assert (
        "egret"
        not in page[page.index("<body>") : page.index("<script")] + page.split("</script>")[1]
    )


@pytest.mark.slow
def test_an_item_run_is_shown_planned_and_exported_in_items():
    cli("init", "study.yaml", "--task")
    cli("run-study", "study.yaml", "--blocks", 2, "--out", "run")
    text = flat(cli("analyze", "run", "--details").stdout)
    assert "items, 2 passes" in text and "mended" in text and " pp" in text
    assert "adjusted" not in text and "Guarded" not in text
    needs = cli_json("power", "run", "--effect", 0.1)["needs"]
    assert [need["passes"] for need in needs] == [2, 1, 4, 8]
    cli("report", "run")
    assert "+mended" in Path("report.html").read_text()
    exported = write("e.csv", cli("export", "run", "--table", "episodes").stdout)
    own, read = (dcf.analyze(source).contrasts[0] for source in ("run", exported))
    assert read.intervals.calibrated == pytest.approx(own.intervals.calibrated)


@pytest.mark.slow
def test_logs_that_inspect_wrote_give_the_difference_by_hand():
    inspect_ai = pytest.importorskip("inspect_ai")
    from inspect_ai.dataset import Sample
    from inspect_ai.model import ModelOutput, ModelUsage, get_model
    from inspect_ai.scorer import Score, accuracy, scorer
    from inspect_ai.solver import solver

    def reply(*_):
        output = ModelOutput.from_content("mockllm/model", "no")
        output.usage = ModelUsage(input_tokens=7, output_tokens=3, total_tokens=10)
        return output

    @solver
    def scripted(calls, right, broken=None):
        async def solve(state, generate):
            if [state.sample_id, state.epoch] == broken:
                raise RuntimeError("the tool broke")
            for _ in range(calls):
                state = await generate(state)
            state.metadata["right"] = [state.sample_id, state.epoch] in right
            return state

        return solve

    @scorer(metrics=[accuracy()])
    def graded():
        async def score(state, target):
            await get_model().generate("Grade this.")
            return Score(value="C" if state.metadata["right"] else "I")

        return score

    def log(name, plan, log_format):
        samples = [Sample(input="?", target="yes", id=n) for n in (1, 2, 3, 4)]
        task = inspect_ai.Task(samples, solver=plan, scorer=graded(), epochs=2, name=name)
        model = get_model("mockllm/model", custom_outputs=reply)
        options = {"display": "none", "fail_on_error": False, "log_format": log_format}
        return inspect_ai.eval(task, model=model, log_dir="logs", **options)[0].location

    old = log("old", scripted(1, [[1, 1], [3, 1], [4, 1], [4, 2]]), "eval")
    new = log("new", scripted(3, [[1, 1], [1, 2], [2, 1], [2, 2], [4, 1]], [4, 2]), "json")
    with pytest.raises(dcf.InputError, match=r"the tool broke.* id '4', pass 2"):
        dcf.compare(old, new)
    study = dcf.compare(old, new, drop_missing=True)
    (contrast,) = study.contrasts
    assert (contrast.name, contrast.differences) == ("new - old", (0.5, 1, -0.5, 0))
    assert (study.items, study.blocks, study.dropped) == (4, 2, ())
    assert [c.spend["tokens"].estimate for c in study.conditions.values()] == [10, 30]


def test_an_unfinished_run_passes_no_gate_once_exported():
    cli("init", "study.yaml", "--task")
    cli("run-study", "study.yaml", "--max-calls", 30, "--concurrency", 1, "--out", "run", status=1)
    exported = write("e.csv", cli("export", "run").stdout)
    done = cli("analyze", exported, "--require", "not-worse", "--margin", 0.99, status=1)
    assert "is unfinished" in flat(done.stderr) and "unfinished run" in flat(done.stdout)


@pytest.mark.parametrize(("error", "status"), [("429", 2), ("-1", 2), ("0", 0), ("0.25", 0)])
def test_an_error_code_is_an_error_and_a_measure_is_not(error, status):
    rows = [f"{n},{name},{n % 2},{error if n == 3 else 0}" for n in range(9) for name in "ab"]
    done = cli("analyze", write("r.csv", "\n".join(["id,model,score,error", *rows])), status=status)
    assert (f"error ({error})" in flat(done.stderr)) == bool(status)


def test_a_spend_that_cannot_be_read_is_left_out_with_a_warning():
    file = table("id,model,score,tokens", [(*row, '"1,250"') for row in long_rows()])
    (warning,) = dcf.analyze(file).warnings
    assert "--tokens-column none" in warning and "--decimal" in warning
    study = dcf.analyze(file, decimal=".")
    assert (study.conditions["new"].spend["tokens"].estimate, study.warnings) == (1250, ())


@pytest.mark.parametrize(("column", "warnings"), [("random_seed", 1), ("", 1), ("seed", 0)])
def test_repeats_with_no_pass_column_may_be_whole_runs(column, warnings):
    rows = [(*row, seed if column else "") for seed in (1, 2) for row in long_rows()]
    study = dcf.analyze(table(f"id,model,score,{column}", rows))
    assert sum("come from separate runs" in text for text in study.warnings) == warnings
