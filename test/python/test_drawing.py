from xml.etree import ElementTree

import pytest
from mlir_nvgpu.drawing import Canvas
from mlir_nvgpu.emulator.profile import Profile
from mlir_nvgpu.emulator.source import Location

NAMES = ["</text><script>go()</script>", "a & b &lt; \"c\" 'd'", "]]><!--", "größe 行列"]


def contents(svg):
    """Each element's text, by its tag."""
    nodes = ElementTree.fromstring(svg.encode()).iter()
    return [(node.tag.partition("}")[2], (node.text or "").strip()) for node in nodes]


@pytest.mark.parametrize("name", NAMES)
def test_a_kernels_name_and_source_stay_text(name, tmp_path):
    source = tmp_path / "kernel.mlir"
    source.write_text(name, encoding="utf-8")
    found = contents(Profile(name, [(Location(str(source), 1), [1] * 7)]).svg())
    assert {tag for tag, _ in found} == {"svg", "g", "rect", "text"}
    assert {("text", f"profile of {name}"), ("text", f"1 {name}")} <= set(found)


def test_characters_that_xml_cannot_hold_are_dropped():
    canvas, text = Canvas(), "a\0\x1b\udc80\uffff<b"
    canvas.text(0, 0, text)
    canvas.box(0, 0, 10, 10, "red", tip=text)
    assert {("text", "a<b"), ("title", "a<b")} <= set(contents(str(canvas)))
