"""dcf repair"""

from dcf.cli import options as o


def repair(run: o.RunFolder) -> None:
    """Set a damaged journal's bad lines aside, so that the run can be read and resumed."""
    from dcf.notices import tell
    from dcf.run.stored.repair import SET_ASIDE, repair_run

    done = repair_run(run)
    tell(f"{done.kept:,} replies are kept, and the episodes were rebuilt from them.")
    if done.damaged_lines or done.stranded:
        tell(
            f"{done.damaged_lines} damaged lines, and {done.stranded} replies that followed a lost "
            f"one, are in {run / SET_ASIDE}. This is recorded as a deviation. The command that "
            "made the run asks for what is missing."
        )
