"""The public signatures and the examples' flags. Run this module to record additions."""

import importlib
import inspect
import json
from pathlib import Path

import hypermath as hm
from hypermath.examples import clustering

RECORD = Path(__file__).with_name("api.json")
PROGRAMS = [
    *(f"{name}.main" for name in ("clustering", "classification", "generation", "taxonomy")),
    "clustering.ablation",
    "link_prediction.main",
]


def public_objects(module=hm):
    for name in module.__all__:
        value = getattr(module, name)
        if inspect.ismodule(value):
            yield from public_objects(value)
            continue
        yield f"{module.__name__}.{name}", value
        for key in dir(value) if inspect.isclass(value) else ():
            owner = next(base for base in value.__mro__ if key in vars(base))
            if owner.__module__.startswith("hypermath") and not key.startswith("_"):
                yield f"{module.__name__}.{name}.{key}", getattr(value, key)


def parameters(value):
    """Each as its name, kind and default. A convolution passes its arguments on to its twin."""
    if not callable(value):
        return []
    listed = inspect.signature(value).parameters.values()
    return [
        [p.name, p.kind.name, None if p.default is p.empty else repr(p.default).split(" at 0x")[0]]
        for p in listed
    ]


def parser_of(program):
    return importlib.import_module(f"hypermath.examples.{program}").build_parser()


def current():
    api = {name: parameters(value) for name, value in public_objects()}
    api |= {name: parameters(value) for name, value in public_objects(clustering)}
    for program in PROGRAMS:
        for action in parser_of(program)._actions:
            for flag in action.option_strings or [action.dest]:
                api[f"{program} {flag}"] = {
                    "values": action.nargs,
                    "choices": action.choices and list(action.choices),
                }
    return api


def is_compatible(old, new):
    if isinstance(old, dict):
        choices_kept = new["choices"] is None or set(old["choices"] or [None]) <= set(
            new["choices"]
        )
        return old["values"] == new["values"] and choices_kept
    positional = [p for p in old if p[1].startswith("POSITIONAL")]
    added = [p for p in new if p not in old]
    optional = all(default is not None or kind.startswith("VAR") for _, kind, default in added)
    return new[: len(positional)] == positional and all(p in new for p in old) and optional


def breaks(old, new):
    return [name for name in old if name not in new or not is_compatible(old[name], new[name])]


if __name__ == "__main__":
    api = current()
    if RECORD.exists() and (broken := breaks(json.loads(RECORD.read_text()), api)):
        raise SystemExit(f"these would break programs: {', '.join(broken)}")
    lines = [f"{json.dumps(name)}: {json.dumps(value)}" for name, value in sorted(api.items())]
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n")
