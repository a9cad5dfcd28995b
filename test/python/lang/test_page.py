import re
import runpy


def test_the_manuals_code_runs(tmp_path, pytestconfig):
    page = (pytestconfig.rootpath / "docs/lang.md").read_text()
    script = tmp_path / "page.py"
    script.write_text("".join(re.findall(r"```python\n(.*?)```", page, re.S)))
    assert runpy.run_path(str(script))["y"].shape == (30, 100)
