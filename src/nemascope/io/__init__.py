"""Files to labelled arrays, in the project's one convention. See docs/formats.md."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
