"""Writes the API reference, from the docstrings, into the folder that is given."""

import sys
from pathlib import Path

import pdoc

import paceline

# pdoc reads a module's dict, which lacks the names that are imported on first use.
vars(paceline).update({name: getattr(paceline, name) for name in paceline.__all__})
pdoc.render.configure(docformat="google")
pdoc.pdoc("paceline", output_directory=Path(sys.argv[1]).expanduser())
