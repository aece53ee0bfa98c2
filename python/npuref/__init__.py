"""Tells which bytes an NPU should hold.

Arrays are numpy's, with ml_dtypes' types, or any CPU tensor that speaks DLPack. Bad
input raises ValueError, and trouble with a file OSError. Each call releases the GIL.
"""

from npuref._convert import Plan, cast, convert
from npuref._files import inspect, load, save
from npuref._jobs import Report, compare, golden, plan_matmul, run
from npuref._library import VERSION
from npuref._operators import call, conv2d, matmul, operators
from npuref._tensor import Stored

__version__: str = VERSION
__all__ = [
    "Plan",
    "Report",
    "Stored",
    "call",
    "cast",
    "compare",
    "conv2d",
    "convert",
    "golden",
    "inspect",
    "load",
    "matmul",
    "operators",
    "plan_matmul",
    "run",
    "save",
]
del VERSION
