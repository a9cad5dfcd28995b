"""Writes type stubs for dialect modules: `write_dialect_stubs.py STUBS FOLDER...`.

Such a module imports all the builders that TableGen made, and then redefines some. mypy keeps a
name's first definition, and would reject right calls. The stub is the module without those imports.
"""

import ast
import sys
from pathlib import Path


def defined_names(module: ast.Module) -> set[str]:
    names = set()
    for statement in module.body:
        if isinstance(statement, ast.ClassDef | ast.FunctionDef):
            names.add(statement.name)
        elif isinstance(statement, ast.Assign):
            names |= {target.id for target in statement.targets if isinstance(target, ast.Name)}
    return {name for name in names if not name.startswith("_")}


def make_stub(module: ast.Module, generated: dict[str, Path]) -> str | None:
    own_names, replaced = defined_names(module), set()
    for statement in ast.walk(module):
        match statement:
            case ast.ImportFrom(module=str(source), names=[ast.alias("*")]) if source in generated:
                names = defined_names(ast.parse(generated[source].read_bytes()))
                replaced |= names & own_names
                statement.names = [
                    ast.alias(name, f"_{name}" if name in own_names else name)
                    for name in sorted(names)
                ] or statement.names
            case ast.ClassDef(name=name, bases=[ast.Name(id=base)]) if base == name:
                statement.bases = [ast.Name(f"_{name}")]
    return ast.unparse(module) if replaced else None


def main(stubs: Path, *folders: Path) -> None:
    generated = {file.stem: file for folder in folders for file in folder.glob("_*_ops_gen.py")}
    for folder in folders:
        for file in folder.rglob("*.py"):
            if file.stem.endswith("_gen"):
                continue
            if text := make_stub(ast.parse(file.read_bytes()), generated):
                stub = stubs / file.relative_to(folder).with_suffix(".pyi")
                stub.parent.mkdir(parents=True, exist_ok=True)
                stub.write_text(text + "\n", "utf-8")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
