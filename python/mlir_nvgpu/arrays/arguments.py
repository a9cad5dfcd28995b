"""Errors that say which argument of a call is wrong."""

import operator
from collections.abc import Sized
from typing import Any

import numpy as np


def check_count(callee: object, parameters: Sized, arguments: Sized) -> None:
    if len(arguments) != len(parameters):
        noun = "argument" if len(parameters) == 1 else "arguments"
        raise TypeError(f"{callee} takes {len(parameters)} {noun}, not {len(arguments)}")


def integers(name: str, given: Any) -> tuple[int, ...]:
    """An integer or a sequence of them, as the option `name`."""
    try:
        return tuple(map(operator.index, given if np.ndim(given) else [given]))
    except TypeError:
        raise TypeError(f"{name} is {given!r}, but takes only integers") from None


def named_error(argument: str, error: Exception) -> Exception:
    return (ValueError if isinstance(error, ValueError) else TypeError)(f"{argument}: {error}")
