import ast
import graphlib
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


#: A module may import only from its own layer and from those after it. The longest prefix counts.
LAYERS = [
    ["__main__", "_tools", "_launch", "_families.tools"],
    ["compat", "adapters", "scenarios", "envs"],
    ["_make", "_families"],
    ["_backends.mixed", "_stored.native_snapshots"],
    ["_backends.python", "_backends.ray", "_backends.simulator"],
    ["_accelerate"],
    ["_backends", "wrappers"],
    ["_vector"],
    ["spaces"],
    ["_core", "_imports", "_platform", "_resize", "_stored", "_versions"],
]
PACKAGE = Path(paceline.__file__).parent
MODULES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
    if path != PACKAGE / "__init__.py"
}


def layer(module):
    if module.startswith("_families.") and module.endswith(".tools"):
        return 0
    depths = {name: depth for depth, names in enumerate(LAYERS) for name in names}
    return depths[max((name for name in depths if f"{module}.".startswith(f"{name}.")), key=len)]


def imports(node):
    """The names that are imported at run time, in functions too."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        assert not node.level, "an import is relative"
        yield from (f"{node.module}.{alias.name}" for alias in node.names)
    elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from imports(child)


def own_imports(module):
    for name in imports(ast.parse(MODULES[module].read_text())):
        assert not name.startswith("benches"), f"{module} imports the benchmarks"
        own = name.removeprefix("paceline.") if name.startswith("paceline.") else ""
        yield from {own if own in MODULES else own.rpartition(".")[0]} & MODULES.keys() - {module}


def test_imports_go_down_the_layers_and_make_no_circle():
    graph = {module: set(own_imports(module)) for module in MODULES}
    upward = [(own, other) for own in graph for other in graph[own] if layer(other) < layer(own)]
    assert not upward
    graphlib.TopologicalSorter(graph).prepare()
