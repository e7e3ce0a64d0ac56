"""The flags of every command that reads files of results."""

from dcf.cli.options import taking
from dcf.importers.layout import Layout

reading_files = taking(Layout)
