"""Tell electronic nematic order from artefacts in scanning tunnelling microscopy maps.

Arrays are (bias, y, x). Row 0 is the top of the picture and y runs up. Lengths are nm, bias is
volts and ascending, unmeasured points are NaN. Angles are degrees, anticlockwise from +x.
"""

import lazy_loader

# The public names are listed in __init__.pyi and imported on first use, to keep start-up short.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
