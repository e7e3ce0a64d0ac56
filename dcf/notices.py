"""Progress, warnings and errors, on standard error."""

import os
import sys

from dcf.files.text import harmless
from dcf.secrets import scrubbed_error


def tell(message: str) -> None:
    try:
        print(harmless(scrubbed_error(message)), file=sys.stderr, flush=True)
    except OSError:
        # The reader is gone, as `tee` is after Ctrl-C, and paid calls are still to be kept.
        with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
            os.dup2(nowhere.fileno(), sys.stderr.fileno())
