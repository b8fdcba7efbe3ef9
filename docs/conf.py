"""Settings for Sphinx, which `make docs` runs."""

import inspect

import fastclf

project = "fastclf"
release = fastclf.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
templates_path = ["templates"]
exclude_patterns = ["templates"]
html_theme = "furo"
html_show_copyright = False
myst_heading_anchors = 3

default_role = "code"  # as in Markdown, which the docstrings follow
autodoc_typehints = "none"  # the docstrings give the types that users need
napoleon_custom_sections = [("Attributes", "params_style")]
strip_signature_backslash = True  # with it, Napoleon keeps the underscore of names such as coef_


def _skip_inherited_from_other_libraries(app, what, name, member, is_skipped, options):
    function = member.fget if isinstance(member, property) else member
    module = getattr(function, "__module__", None)
    is_foreign = module is not None and not module.startswith("fastclf")
    return True if is_skipped or is_foreign or inspect.ismethoddescriptor(member) else None


def setup(app):
    app.connect("autodoc-skip-member", _skip_inherited_from_other_libraries)
