"""Sphinx's settings."""

import sys
from pathlib import Path

import mx

sys.path.append(str(Path(__file__).parent))

project = "libmx"
release = mx.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "python_reference"]

myst_enable_extensions = ["attrs_inline"]  # for the links that pages.py marks as external
myst_heading_anchors = 3
smartquotes_action = "D"  # dashes alone: the quotes around an attribute's choices are code
default_role = "literal"  # docstrings use backticks as Markdown does

add_module_names = False
autoclass_content = "both"
autodoc_member_order = "bysource"
autodoc_typehints = "signature"  # for properties; signatures.py writes those of functions
python_maximum_signature_line_length = 100
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"libmx {release}"
html_static_path = ["manual.css"]
html_css_files = ["manual.css"]
html_copy_source = False
html_show_copyright = False
