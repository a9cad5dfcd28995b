"""The limit on nesting in MLIR text.

MLIR's parser and passes recurse, and a stack overflow would take the user's process with it.
"""

import re

MAX_NESTING = 256

_TOKEN = re.compile(rb'"(?:[^"\\\n]++|\\.)*+"|//.*|->|[][(){}<>]')


def first_too_deep(text: bytes) -> int | None:
    """The offset of the first bracket beyond the limit."""
    opened: list[bytes] = []
    for match in _TOKEN.finditer(text):
        if (token := match[0]) in b"([{<":
            opened.append(token)
            if len(opened) > MAX_NESTING:
                return match.start()
        elif token in b")]}":
            # A '<' that is still open was a comparison.
            while opened and opened.pop() == b"<":
                pass
        elif token == b">" and opened[-1:] == [b"<"]:
            opened.pop()
    return None
