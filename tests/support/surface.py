"""Lists the public surface. `python -m tests.support.surface` writes it to tests/surface.txt."""

import ast
import importlib
import inspect
import pkgutil
import sys
from functools import cache
from pathlib import Path

import typer
import yaml
from pydantic import BaseModel

from skillrc.base import console
from skillrc.base.stored_names import IMPORT_PATHS, stored_name
from skillrc.cli.app import app
from skillrc.config.conf import CONF
from skillrc.engine.prices import Price
from skillrc.engine.settings import ExecutorDesign
from skillrc.graders.function import Function
from skillrc.graders.registry import GRADERS
from skillrc.serving.settings import Server
from skillrc.sources.outcomes import Reading
from skillrc.store.plan import AnalysisPlan

ROOT = Path(__file__).parents[2]
LISTING = ROOT / "tests" / "surface.txt"
REGENERATE = "python -m tests.support.surface"
_HEADER = f"""\
# All that programs may rely on. Each line is an entry, and after two spaces its form.
# Written by `{REGENERATE}`. CONTRIBUTING.md says what may change.
"""
# What is under these is data, or Hydra's.
_OPAQUE = ("prices", "context_windows", "revisions", "hydra")


def sections():
    return {
        "Python": dict(_python()),
        "Commands": {**dict(_commands("skillrc", typer.main.get_command(app))), **_exit_codes()},
        "Config": dict(sorted(_config())),
        "Classes that stored studies name, and their keys": dict(_targets()),
    }


def read(text):
    lines = [line for line in text.splitlines() if line and not line.startswith("#")]
    return {entry: form for entry, _, form in (line.partition("  ") for line in lines)}


def written():
    return _HEADER + "".join(
        f"\n# {title}\n" + "".join(f"{entry}  {form}".rstrip() + "\n" for entry, form in it.items())
        for title, it in sections().items()
    )


def breaches(listed, found):
    return [
        f"changed: {entry}\n  was: {form}\n  is:  {found[entry]}"
        if entry in found
        else f"removed: {entry}"
        for entry, form in listed.items()
        if found.get(entry) != form
    ]


@cache
def packages():
    """Those that offer names, in `__all__`."""
    files = [it for it in (ROOT / "skillrc").rglob("__init__.py") if "__all__" in it.read_text()]
    names = sorted(".".join(it.parent.relative_to(ROOT).parts) for it in files)
    return list(map(importlib.import_module, names))


def _python():
    """Read from the source, since each Python prints annotations its own way."""
    for package in packages():
        for name in package.__all__:
            entry, thing = f"{package.__name__}.{name}", getattr(package, name)
            if inspect.isfunction(thing):
                yield entry, _signature(_definitions(thing.__module__)[name])
            elif inspect.isclass(thing):
                yield from _class(entry, thing)
            elif name == "__version__":
                yield entry, "str"
            else:
                yield entry, ast.unparse(_definitions(f"{package.__name__}.protocol")[name].value)
    for option in (*Reading.model_fields, *AnalysisPlan.model_fields, "reference", "seed"):
        yield f"skillrc.analyze({option}=)", ""


def _class(entry, kind):
    ours = [it for it in reversed(kind.__mro__) if it.__module__.startswith("skillrc.")]
    members, private = {}, set()
    for base in ours:
        own = _named(_definitions(base.__module__)[base.__name__].body)
        members |= own
        private.update(own if base.__name__.startswith("_") else ())
    private |= {name for name in members if name.startswith("_") and not name.endswith("__")}
    private |= {"__post_init__", "model_config"}
    bases = [it.__name__ for it in kind.__mro__[1:] if _is_a_promise(it)]
    yield entry, f"class({', '.join(bases)})" if bases else "class"
    fields = [it for it in getattr(kind, "__dataclass_fields__", {}).values() if not it.kw_only]
    places = [it.name for it in fields]
    # With a private argument, only we can make one.
    places = [] if private.intersection(places) else places
    for name, node in members.items():
        if name in private:
            continue
        if isinstance(node, ast.AnnAssign):
            form = ast.unparse(node.annotation)
            form += f" = {ast.unparse(node.value)}" if node.value and name != "version" else ""
            form += f", argument {places.index(name) + 1}" if name in places else ""
        else:
            form = _signature(node)
        yield f"{entry}.{name}", form


def _is_a_promise(base):
    if base.__module__.startswith("skillrc."):
        return any(base.__name__ in package.__all__ for package in packages())
    return base in (BaseModel, ValueError, Exception, str)


def _signature(node):
    marks = [f"@{ast.unparse(it)}".replace("cached_", "") for it in node.decorator_list]
    marks += ["async"] * isinstance(node, ast.AsyncFunctionDef)
    return " ".join([*marks, f"({ast.unparse(node.args)}) -> {ast.unparse(node.returns)}"])


@cache
def _definitions(module):
    return _named(ast.parse(inspect.getsource(sys.modules[module])).body)


def _named(body):
    named = {}
    for node in body:
        if isinstance(node, ast.Assign | ast.AnnAssign):
            named[ast.unparse(getattr(node, "target", None) or node.targets[0])] = node
        elif hasattr(node, "name"):
            named[node.name] = node
    return named


def _commands(path, command):
    yield path, ""
    arguments = [it for it in command.params if it.param_type_name == "argument"]
    for it in command.params:
        form = ["flag"] if getattr(it, "is_flag", False) else []
        form += ["required"] * it.required + ["repeatable"] * (it.multiple or it.nargs < 0)
        form += [f"{it.nargs} values"] * (it.nargs > 1)
        if it.default is not None and it.default is not False:
            form.append(f"default {it.default}")
        if it in arguments:
            yield f"{path} argument {arguments.index(it) + 1}", ", ".join(form)
        else:
            yield from ((f"{path} {flag}", ", ".join(form)) for flag in it.opts + it.secondary_opts)
    for name, inner in sorted(getattr(command, "commands", {}).items()):
        yield from _commands(f"{path} {name}", inner)


def _exit_codes():
    codes = {name: code for name, code in vars(console).items() if name.isupper()}
    return {f"exit code {name.lower()}": str(code) for name, code in codes.items()}


def _config():
    root = _load(CONF / "config.yaml")
    for default in filter(lambda it: isinstance(it, dict), root.pop("defaults")):
        for group, level in default.items():
            name = group.removeprefix("override ").rpartition("@")[2]
            yield f"group {name}", f"default {level}" if level else ""
    for key, value in root.items():
        nested = value if isinstance(value, dict) and key not in _OPAQUE else ()
        yield from ((f"key {name}", "") for name in (key, *(f"{key}.{it}" for it in nested)))
    for path in CONF.glob("*/**/[!_]*.yaml"):
        group, config = path.parent.relative_to(CONF).as_posix(), _load(path)
        yield f"level {group}={path.stem}", stored_name(config.get("_target_", ""))
        # The keys of a class are listed with it, and an experiment sets only the keys of others.
        if group.startswith("hydra/sweeper"):
            yield from ((f"key hydra.sweeper.{it}", "") for it in config.keys() - {"_target_"})
    shared = ExecutorDesign.model_fields.keys() - {"config"}
    yield from ((f"key executor.{it}", "") for it in shared)
    yield from ((f"key executor.price.{it}", "") for it in Price.model_fields)
    yield from ((f"key server.{it}", "") for it in Server.model_fields)
    graders = {
        name: pkgutil.resolve_name(f"skillrc.graders.{path}") for name, path in GRADERS.items()
    }
    for name, grader in {**graders, "FILE:FUNCTION": Function}.items():
        yield f"level env.grader={name}", ""
        yield from ((f"level env.grader={name} grading.{it}", "") for it in grader.model_fields)


def _load(path):
    return yaml.load(path.read_text(), getattr(yaml, "CSafeLoader", yaml.SafeLoader)) or {}


def _targets():
    for target, path in sorted(IMPORT_PATHS.items()):
        kind = pkgutil.resolve_name(path)
        keys = getattr(kind, "model_fields", None)
        yield f"_target_ {target}", ""
        for key in sorted(inspect.signature(kind).parameters if keys is None else keys):
            yield f"_target_ {target} {key}", ""


if __name__ == "__main__":
    before, after = LISTING.read_text(), written()
    LISTING.write_text(after)
    for breach in breaches(read(before), read(after)):
        print(breach)
