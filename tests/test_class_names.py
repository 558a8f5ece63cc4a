import ast
from collections import defaultdict
from pathlib import Path

SOURCE = Path(__file__).parent.parent / "src"


def test_a_public_class_name_means_one_thing():
    homes = defaultdict(list)
    for path in SOURCE.rglob("*.py"):
        for statement in ast.parse(path.read_bytes()).body:
            if isinstance(statement, ast.ClassDef) and not statement.name.startswith("_"):
                homes[statement.name].append(str(path.relative_to(SOURCE)))
    assert homes
    assert {name: paths for name, paths in homes.items() if len(paths) > 1} == {}
