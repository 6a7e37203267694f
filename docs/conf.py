"""Sphinx settings. The site's source is the project's root, so links work as they do on GitHub."""

from pathlib import Path

from docutils import nodes

project = html_title = "portfolio-rl"
author = "the portfolio-rl authors"
html_show_copyright = False
extensions = ["myst_nb", "sphinx.ext.mathjax", "sphinx-mathjax-offline"]
root_doc = "README"
include_patterns = [
    "README.md",
    "docs",
    "docs/*.md",
    "report",
    "report/notebooks",
    "report/notebooks/*.ipynb",
]

myst_enable_extensions = ["dollarmath", "amsmath"]
myst_heading_anchors = 3
nb_execution_mode = "off"
nb_render_markdown_format = "myst"

html_theme = "sphinx_book_theme"
html_theme_options = {
    "use_download_button": False,
    "home_page_in_toc": True,
    "navbar_persistent": [],
}
html_static_path = ["site.css"]
html_css_files = ["site.css"]
html_context = {"default_mode": "light"}  # as the figures are
html_copy_source = False


def pages_like(app, pattern):
    return [str(path.relative_to(app.srcdir)) for path in Path(app.srcdir).glob(pattern)]


def add_contents(app, name, source):
    """The sidebar, which the README does without so that it stays plain Markdown."""
    if name == root_doc:
        readme = source[0]
        chapters = sorted(pages_like(app, "report/notebooks/*.ipynb"))
        manual = sorted(pages_like(app, "docs/*.md"), key=readme.rfind)  # as its table lists them
        for caption, paths in [("Report", chapters), ("Manual", manual)]:
            pages = "".join(f"{path}\n" for path in paths)
            source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{pages}```\n"


def fold_code(app, page):
    """Code waits behind a click, except in the chapter whose code a reader is meant to copy."""
    if not app.env.docname.endswith("your_own"):
        for cell in page.findall(nodes.container):
            if cell.get("nb_element") == "cell_code":
                cell.attributes.update(hide_mode="input", prompt_show="Code", prompt_hide="Code")


def setup(app):
    app.connect("doctree-read", fold_code)
    app.connect("source-read", add_contents)
