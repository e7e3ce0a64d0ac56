"""Measure dcf's intervals, verdicts and plans on simulated studies with a known truth.

    python analysis/calibration [--studies 2000] [--only TEXT] [--write]

--only keeps the cells and plans whose names hold that text. --write saves to analysis/tables.
"""

import argparse
from functools import cache
from pathlib import Path

import on_blocks
import on_items
import on_judges
import on_spend
import pandas as pd
from cells import Cell, Figures, measure
from joblib import Parallel, delayed
from plans import plans, reached

TABLES = Path(__file__).parents[1] / "tables"


@cache
def all_cells() -> list[Cell]:
    makers = (
        on_blocks.agent_cells,
        on_blocks.sharing_cells,
        on_items.passing_cells,
        on_items.sharing_cells,
        on_items.hard_cells,
        on_blocks.cancelling_cells,
        on_items.least_favourable_cells,
        on_items.run_cells,
        on_items.family_cells,
        on_items.link_cells,
        on_spend.bill_cells,
        on_spend.net_cells,
        on_blocks.voting_cells,
        on_spend.rival_cells,
        on_blocks.sweep_cells,
        on_items.sweep_cells,
        on_judges.outcome_cells,
        on_judges.length_cells,
        on_judges.label_cells,
    )
    return [cell for maker in makers for cell in maker()]


# A cell holds closures, which cannot be sent to a worker, so workers go by its number.
def measure_cell(number: int, studies: int) -> list[object]:
    cell = all_cells()[number]
    return [cell.group, cell.name, *measure(cell, studies)]


def measure_plan(number: int, studies: int) -> list[object]:
    plan = list(plans())[number]
    return [plan.name, plan.pilot_size, *reached(plan, studies)]


def by_group(cells: pd.DataFrame) -> pd.DataFrame:
    groups = cells.groupby("group", sort=False)
    return groups.agg(
        cells=("cell", "size"),
        lowest_coverage=("coverage", "min"),
        most_false=("false", "max"),
        mean_power=("power", "mean"),
        mean_power_of_0_1_0=("power of 0.1.0", "mean"),
    ).reset_index()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=2000)
    parser.add_argument("--only", default="")
    parser.add_argument("--write", action="store_true")
    options = parser.parse_args()
    if options.only and options.write:
        parser.error("--write saves whole tables, so it does not go with --only.")

    def table(job, names: list[str], columns: list[str]) -> pd.DataFrame:
        numbers = [number for number, name in enumerate(names) if options.only in name]
        spread = Parallel(n_jobs=-1, backend="multiprocessing")
        return pd.DataFrame(
            spread(delayed(job)(n, options.studies) for n in numbers), None, columns
        )

    def show(name: str, figures: pd.DataFrame) -> None:
        print(figures.round(1).to_string(index=False), end="\n\n", flush=True)
        if options.write:
            figures.round(1).to_csv(TABLES / f"{name}.csv", index=False)

    names = [f"{cell.group}: {cell.name}" for cell in all_cells()]
    cells = table(measure_cell, names, ["group", "cell", *Figures._fields])
    cells = cells.merge(pd.read_csv(TABLES / "power-of-0.1.0.csv"), how="left")
    show("cells", cells)
    show("groups", by_group(cells))
    names = [f"Plan: {plan.name}" for plan in plans()]
    show("plans", table(measure_plan, names, ["plan", "pilot", "median size", "reached"]))


if __name__ == "__main__":
    main()
