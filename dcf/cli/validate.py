"""dcf validate"""

from typing import Annotated

import typer

from dcf.cli import options as o


def validate(
    file: Annotated[
        str, typer.Argument(help="A protocol's or environment's path or bundled name.")
    ],
    allow_code: o.AllowCode = False,
) -> None:
    """Check a protocol or an environment, and show how the conditions differ."""
    from dcf.cli.output import emit_page
    from dcf.protocol.extensions import load_extensions
    from dcf.protocol.kinds import kinds
    from dcf.protocol.loader import load_protocol
    from dcf.report.page_parts import Line
    from dcf.report.pages.design import design_page
    from dcf.run.looks import check_looks
    from dcf.run.planning.plan import check_uncounted, draft_manifest
    from dcf.run.planning.rehearsal import sample_requests

    for kind in kinds():
        if sentence := kind.check_own_file(file):
            emit_page([Line(sentence)])
            return
    loaded = load_protocol(file)
    extensions = load_extensions(loaded.protocol, loaded.sources, True) if allow_code else {}
    manifest = draft_manifest(loaded, "", extensions, 1)
    check_looks(manifest)
    sample_requests(manifest)
    check_uncounted(manifest)
    page = [*design_page(manifest), Line("The protocol is valid.", "heading")]
    if loaded.sites and loaded.sites.check:
        from dcf.run.trial import try_checks

        unrun = ["Its checks were not run. Pass --allow-code to run them on the untouched folders."]
        page += map(Line, try_checks(loaded, loaded.sites) if allow_code else unrun)
    if loaded.sources and not allow_code:
        page.append(Line("Its Python code was not run. Pass --allow-code to check that it loads."))
    emit_page(page)
