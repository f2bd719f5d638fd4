import ast
import subprocess
import sys
from pathlib import Path

import paceline


def test_importing_paceline_loads_no_optional_package():
    optional = {"ale_py", "cv2", "envpool", "jax", "ray", "stable_baselines3", "torch"}
    code = "import sys, paceline; paceline.list_envs(); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert "paceline._core" in loaded.stdout.split()
    assert not optional & set(loaded.stdout.split())


#: Each part of the package may import only from its own layer and from those after it.
LAYERS = [
    {"__main__"},
    {
        "_tools",
        "compat",
        "adapters",
        "scenarios",
        "envs",
        "__init__",
        "_make",
        "_accelerate",
        "_families",
        "_launch",
        "_backends",
        "wrappers",
    },
    {"_vector"},
    {"spaces"},
    {"_core", "_imports", "_resize", "_stored", "_versions"},
]
PACKAGE = Path(paceline.__file__).parent


def layer(parts):
    """A name that is no part's, such as `paceline.make_vec`, comes from `__init__`."""
    name = parts[0] if parts and any(parts[0] in names for names in LAYERS) else "__init__"
    return next(depth for depth, names in enumerate(LAYERS) if name in names)


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_go_one_way_and_no_backend_imports_another():
    faults = []
    for path in PACKAGE.rglob("*.py"):
        own = path.relative_to(PACKAGE).with_suffix("").parts
        assert any(own[0] in names for names in LAYERS), f"{own[0]} needs a place in LAYERS"
        for root, *parts in (name.split(".") for name in imports(path)):
            if root == "paceline" and own != ("__init__",):
                sideways = (
                    own[0] == "_backends" and parts[:1] == ["_backends"] and own[1] != parts[1]
                )
                if sideways or layer(parts) < layer(own):
                    faults.append(f"{'.'.join(own)} imports {'.'.join(parts) or root}")
            is_bench = root == "benches" or (root, *parts[:2]) == ("paceline", "_tools", "bench")
            if is_bench and own[0] not in ("_tools", "_families"):
                faults.append(f"{'.'.join(own)} imports the benchmarks")
    assert not faults, "\n".join(faults)
