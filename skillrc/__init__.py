"""Tells whether an agent skill really works.

The public names are those in a package's `__all__`. Modules that start with `_` are private.
"""

from skillrc._base.errors import InputError

__version__ = "0.1.0"
__all__ = ["InputError", "__version__"]
