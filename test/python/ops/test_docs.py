import re
from pathlib import Path


def test_the_page_runs(monkeypatch, tmp_path):
    monkeypatch.setenv("MLIR_NVGPU_CACHE_DIR", str(tmp_path))
    page = (Path(__file__).parents[3] / "docs/ops.md").read_text()
    blocks = re.findall(r"```python\n(.*?)```", page, re.S)
    assert blocks
    exec("".join(blocks), {})
