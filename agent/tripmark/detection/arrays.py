"""Lets one decoding serve numpy arrays and torch tensors, without importing torch."""

import sys
from typing import Any

import numpy as np

from tripmark.runners import Array


def library(values: Any) -> Any:
    """The module of `values`. Both spell `exp`, `cos`, `sin`, `stack` and `concatenate` alike."""
    return np if isinstance(values, np.ndarray) else sys.modules["torch"]


def like(values: Any, constant: Array) -> Any:
    """`constant` in the type of `values`, and on its device."""
    return constant.astype(values.dtype) if isinstance(values, np.ndarray) else values.new_tensor(constant)
