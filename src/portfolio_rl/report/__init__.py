"""What only the notebooks use: the report's studies, its tables and figures, and `Chapter`.

Start at `studies.py`, which lists every run, and `chapter.py`, which hands them to a notebook.
Each name in `__init__.pyi` is imported on first use, because `portfolio-rl new` lives here too and
must work without the report extra.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
