"""Sphinx settings. Build the site with ``sphinx-build -W docs site``."""

import skcellmix

project = "skcellmix"
release = skcellmix.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
autodoc_typehints = "none"
autodoc_member_order = "bysource"
autodoc_default_options = {
    "members": True,
    "exclude-members": "get_metadata_routing, set_fit_request, set_score_request, "
    "set_transform_request, set_output",
}
default_role = "literal"
myst_heading_anchors = 3
napoleon_use_ivar = True
html_theme = "furo"
html_show_copyright = False
