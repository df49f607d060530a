"""Tells whether a Mamba kernel is right, and if not, where it is wrong.

result = mambacheck.check(my_scan, profile="mamba3", precision="f32")
print(result)
result.assert_ok()
"""

from mambacheck import kernels
from mambacheck._call import Call, Sizes, Unsupported
from mambacheck._check import check
from mambacheck._command import InputError, cmake_dir
from mambacheck._files import Reference, reference, save, verify
from mambacheck._implementation import Implementation, Options
from mambacheck._record import record
from mambacheck._result import Record, Result

__all__ = [
    "Call",
    "Implementation",
    "InputError",
    "Options",
    "Record",
    "Reference",
    "Result",
    "Sizes",
    "Unsupported",
    "check",
    "cmake_dir",
    "kernels",
    "record",
    "reference",
    "save",
    "verify",
]
