"""The example of each op, from the reference."""

import re

from testing.harness import REPOSITORY

EXAMPLES = dict(
    re.findall(
        r"^### `(nvgpu\.[\w.]+)`\n(?:(?!^### ).)*?```mlir\n(.*?)```",
        (REPOSITORY / "docs/dialect.md").read_text(),
        re.M | re.S,
    )
)
