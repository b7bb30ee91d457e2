"""Dependencies point down to `core`, never in a circle. Imports inside functions and for type checking count too."""

import ast
import re
import sys
import tomllib
from dataclasses import fields
from glob import glob
from graphlib import CycleError, TopologicalSorter
from importlib.metadata import packages_distributions
from importlib.util import resolve_name
from pathlib import Path

import pytest

import sojourn
from sojourn.core.session import state

SOURCE = Path(__file__).parents[1] / "src"

LAYERS = [
    {"core"},
    {"workflows"},
    {"histories"},
    {"sandbox"},
    {"store"},
    {"memory"},
    {"snapshots"},
    {"journal"},
    {"agent"},
    {"batches"},
    {"usage"},
    {"child"},
    {"mcp"},
    {"activities"},
    {"runtime"},
    {"sessions"},
    {"replay"},
    {"triggers"},
    {"web"},
    {"cli"},
    {"testing"},
]
"""From the bottom up. A part imports nothing from a higher layer."""
WORKER_SIDE = {"workflows", "activities"}

PURE = {
    *(
        "abc",
        "bisect",
        "cmath",
        "collections",
        "contextlib",
        "copy",
        "dataclasses",
        "datetime",
        "decimal",
        "enum",
        "functools",
    ),
    *("hashlib", "itertools", "json", "math", "operator", "re", "textwrap", "typing", "unicodedata", "urllib.parse"),
}
TEMPORALS_VALUES = {"temporalio.common", "temporalio.api.common", "temporalio.exceptions"}
MAY_IMPORT = {
    "core": {*PURE, "sojourn.core", "pydantic", "pydantic_core", *TEMPORALS_VALUES},
    "workflows": {*PURE, "sojourn.core", "sojourn.workflows", "asyncio", "inspect", "temporalio"},
}
NOT_NEEDED = {"pytest", "mypy_boto3_s3", "mypy_boto3_sqs"}  # Loaded only by pytest itself, or by a type checker.
STANDARD = {*sys.stdlib_module_names, "annotationlib"}  # That came with Python 3.14.
IMPURE_CALLS = {"open", "print", "input", "datetime.now", "datetime.today", "datetime.utcnow", "date.today"}


def modules():
    """Each one's installed name, and its syntax tree."""
    for name in sorted(glob("sojourn/**/*.py", root_dir=SOURCE, recursive=True)):  # noqa: PTH207 (it follows links)
        yield name.removesuffix(".py").replace("/", "."), ast.parse((SOURCE / name).read_text())


def imports_in(module, tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
            yield from (f"{source}.{alias.name}" for alias in node.names)


def part_of(name):
    return name.split(".")[1] if name.startswith("sojourn.") else None


def within(name, packages):
    return any(f"{name}.".startswith(f"{package}.") for package in packages)


@pytest.fixture(scope="module")
def trees():
    return {module: tree for module, tree in modules() if module != "sojourn.__init__"}


@pytest.fixture(scope="module")
def imports(trees):
    return [(module, name) for module, tree in trees.items() for name in imports_in(module, tree)]


def test_every_part_has_a_layer(trees):
    assert {part_of(module) for module in trees} == set().union(*LAYERS)


def test_imports_point_down(imports):
    height = {part: number for number, layer in enumerate(LAYERS) for part in layer}

    def allowed(importer, imported):
        return height.get(imported, len(LAYERS)) <= height[importer]

    own = [(module, name) for module, name in imports if part_of(name)]
    assert [(module, name) for module, name in own if not allowed(part_of(module), part_of(name))] == []


def circle_in(trees):
    """Modules that each import the next, back to the first, or None."""

    def home_of(name):
        """The module that has that name, or else defines it."""
        found = {name, f"{name}.__init__"} & trees.keys()
        return found.pop() if found else name and home_of(name.rpartition(".")[0])

    graph = {module: set(map(home_of, imports_in(module, tree))) for module, tree in trees.items()}
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return error.args[1][::-1]
    return None


def test_no_modules_import_each_other_in_a_circle():
    assert circle_in(dict(modules())) is None


@pytest.mark.parametrize(
    "way_back",
    [
        "import p.a",
        "from . import a",
        "from p import Exported",
        "def late():\n from p.a import thing",
        "if TYPE_CHECKING:\n from .a import Thing",
    ],
)
def test_a_circle_is_found_however_it_is_closed(way_back):
    sources = {"p.__init__": "from p.a import Exported", "p.a": "from p import b", "p.b": way_back}
    assert {"p.a", "p.b"} <= set(circle_in({name: ast.parse(source) for name, source in sources.items()}))


def test_only_the_plugin_and_replay_import_the_workflow_and_the_activities(imports):
    crossing = {module for module, name in imports if part_of(name) in WORKER_SIDE - {part_of(module)}}
    assert {module for module in crossing if part_of(module) != "replay"} == {"sojourn.runtime.plugin"}


def test_every_imported_package_is_declared(imports):
    project = tomllib.loads((SOURCE.parent / "pyproject.toml").read_text())["project"]
    extras = [requirement for extra in project["optional-dependencies"].values() for requirement in extra]
    declared = {canonical(requirement) for requirement in (*project["dependencies"], *extras)}
    packages = {name.partition(".")[0] for _, name in imports} - {"sojourn", *STANDARD, *NOT_NEEDED}
    providers = packages_distributions()
    assert {package for package in packages if declared.isdisjoint(map(canonical, providers[package]))} == set()


def canonical(requirement):
    return re.match(r"[\w.-]+", requirement)[0].lower().replace("_", "-")


def test_nothing_imports_them_by_their_folders_names(imports):
    assert [(module, name) for module, name in imports if within(name, WORKER_SIDE)] == []


@pytest.mark.parametrize("part", MAY_IMPORT)
def test_deterministic_code_imports_nothing_that_does_io(imports, part):
    own = [(module, name) for module, name in imports if part_of(module) == part]
    assert own and [(module, name) for module, name in own if not within(name, MAY_IMPORT[part])] == []


@pytest.mark.parametrize("part", MAY_IMPORT)
def test_deterministic_code_reads_no_file_and_no_clock(trees, part):
    calls = [
        (module, ast.unparse(node.func))
        for module, tree in trees.items()
        if part_of(module) == part
        for node in ast.walk(tree)
        if isinstance(node, ast.Call)
    ]
    assert calls and [(module, called) for module, called in calls if called in IMPURE_CALLS] == []


def test_type_checkers_see_the_names_that_are_exported():
    tree = ast.parse((SOURCE / "sojourn/__init__.py").read_text())
    typed = {name for name in imports_in("sojourn.__init__", tree) if part_of(name)}
    assert typed == {f"{getattr(sojourn, name).__module__}.{name}" for name in sojourn.__all__}


STATE_FIELDS = {
    *(field.name for kind in (state.State, state.Run, state.Job) for field in fields(kind)),
    *(name for kind in (state.Carried, state.Call, state.Link) for name in kind.model_fields),
}
STATE_CHANGERS = {"tell", "end", "begin_turn", "open_request"}
CHANGERS = {"append", "extend", "insert", "remove", "pop", "clear", "update", "setdefault", "take", "settle", "follow"}


def writes_to_a_state(tree):
    """Told by the field's name, so that an alias hides nothing."""

    def is_field(node):
        return isinstance(node, ast.Attribute) and node.attr in STATE_FIELDS

    def writes(node):
        match node:
            case ast.Attribute(ctx=ast.Store() | ast.Del()):
                return is_field(node) or is_field(node.value)
            case ast.Subscript(ctx=ast.Store() | ast.Del()):
                return is_field(node.value)
            case ast.Call(func=ast.Attribute(attr=method, value=owner)):
                return method in STATE_CHANGERS or (method in CHANGERS and is_field(owner))
            case ast.Call(func=ast.Name("setattr" | "partial"), args=arguments):
                return any(isinstance(name, ast.Constant) and name.value in STATE_FIELDS for name in arguments)
        return False

    return [ast.unparse(node) for node in ast.walk(tree) if writes(node)]


def test_only_the_machine_changes_a_state(trees, imports):
    machine = ["sojourn.core.session"]
    users = {module for module, name in imports if within(name, machine) and not within(module, machine)}
    assert users and [(module, write) for module in users for write in writes_to_a_state(trees[module])] == []


@pytest.mark.parametrize(
    "write",
    [
        "self._state.run.format_1 = False",
        "work = state.work; work.steps += 1",
        "del state.journal.outbox[0]",
        "state.people.requests.append(request)",
        "state.end('error')",
        "setattr(call, 'waiting', True)",
    ],
)
def test_a_change_to_a_state_is_found_however_it_is_made(write):
    assert writes_to_a_state(ast.parse(write))
