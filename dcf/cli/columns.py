"""The flags of every command that reads files of results."""

from typing import Annotated, Any

from dcf.cli import options as o
from dcf.cli.flags import taking
from dcf.importers.layout import Layout


def _flag(text: str, *names: str, **settings: Any) -> Any:
    return o.option(text, "Files of results", *names, **settings)


def _layout(
    *,
    block_column: Annotated[
        str | None,
        _flag("The column that names the item or block.", "--block-column", "--item-column"),
    ] = None,
    condition_column: Annotated[str | None, _flag("The column that names the condition.")] = None,
    utility_column: Annotated[
        str | None, _flag("The column of results.", "--utility-column", "--score-column")
    ] = None,
    weight_column: Annotated[str | None, _flag("The column of weights, or none.")] = None,
    tokens_column: Annotated[str | None, _flag("The column of tokens, A+B, or none.")] = None,
    cost_column: Annotated[str | None, _flag("The column of US dollars, or none.")] = None,
    calls_column: Annotated[str | None, _flag("The column of model calls, or none.")] = None,
    cluster_column: Annotated[
        str | None, _flag("The column that groups related items, or none.")
    ] = None,
    key_column: Annotated[
        list[str] | None, _flag("A further column that tells items apart.")
    ] = None,
    where: Annotated[
        list[str] | None, _flag("Keep only these rows.", metavar="COLUMN=VALUE")
    ] = None,
    wide: Annotated[
        list[str] | None, _flag("The columns that are each a system.", metavar="A,B")
    ] = None,
    score_range: Annotated[
        str | None, _flag("The possible scores.", "--range", metavar="LOW,HIGH")
    ] = None,
    lower_is_better: Annotated[
        bool, _flag("For errors, times and the like.", "--lower-is-better")
    ] = False,
    drop_missing: Annotated[
        bool, _flag("Drop, in pairs, items that lack a result.", "--drop-missing")
    ] = False,
    decimal: Annotated[str | None, _flag("The decimal mark, where it is ambiguous.")] = None,
    margin: Annotated[float | None, _flag("The margin, in the score's units.", min=1e-300)] = None,
) -> Layout:
    return Layout(**{name: value for name, value in locals().items() if value is not None})


reading_files = taking(_layout)
