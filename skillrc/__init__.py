"""Tells whether an agent skill really works.

The public names are those in a package's `__all__`. All else may move.
"""

from skillrc.api import Study, analyze, open_study, run
from skillrc.base.errors import InputError, UnfinishedError
from skillrc.base.version import __version__

__all__ = ["InputError", "Study", "UnfinishedError", "__version__", "analyze", "open_study", "run"]
