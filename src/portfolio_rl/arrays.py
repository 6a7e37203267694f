"""Names for the kinds of array that signatures mention. Docstrings give their shapes."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating]
Integers: TypeAlias = NDArray[np.integer]
Numbers: TypeAlias = Floats | float  # an array of any shape, or one number
