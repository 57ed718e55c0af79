"""The `gllim` command: the Rust program, which here can also call a Python model."""

from __future__ import annotations

import importlib.util
import sys
from contextlib import redirect_stdout
from functools import cache
from pathlib import Path
from typing import Any

from . import _native
from ._control import set_progress, set_threads
from ._forward import ForwardModel
from .noise import Custom

_MAKERS = {ForwardModel: "gllim.FunctionModel", Custom: "gllim.noise.Custom"}


@cache
def _names_in(path: Path) -> dict[str, Any]:
    """Run a file as a module, beside its neighbours."""
    # Under its own name, so that a pool's processes can import it too.
    name = path.stem if path.stem not in sys.modules else f"_gllim_model_{path.stem}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(path.parent))
    spec.loader.exec_module(module)
    return vars(module)


def load_named(reference: str, kind: type) -> Any:
    """The object of this kind that `FILE.py:NAME` names."""
    file, _, name = reference.rpartition(":")
    if not Path(file).is_file():
        raise SystemExit(f"error: {file}: there is no such file")
    found = {key: it for key, it in _names_in(Path(file).resolve()).items() if isinstance(it, kind)}
    if name not in found:
        hint = f"it has {', '.join(found)}" if found else f"make one with {_MAKERS[kind]}"
        raise SystemExit(f"error: {file} has no {kind.__name__} named {name!r}: {hint}")
    return found[name]


def _model(reference: str, changes: _native.Priors, store: Any) -> _native.Forward:
    model: ForwardModel = load_named(reference, ForwardModel)
    if model._own_given is not None:
        raise SystemExit("error: give each pixel's geometries in a file, with --model hapke")
    if hasattr(model, "_recall_bands"):
        model._recall_bands(store)
    try:
        return (model._under(model._priors.replaced(changes)) if changes.blocks() else model)._model
    except ValueError as error:
        raise SystemExit(f"error: {error}") from None


def main() -> int:
    """Run the command line in `sys.argv`, and return the exit code."""
    command = _native.Command.parse(["gllim", *sys.argv[1:]])
    if isinstance(command, int):
        return command
    set_threads(command.threads)
    set_progress(False)
    # The table may be on standard output, which a model's own printing must stay out of.
    with redirect_stdout(sys.stderr):
        model = _model(*command.python_model, command.store) if command.python_model else None
        custom = (
            load_named(command.python_likelihood, Custom) if command.python_likelihood else None
        )
        return command.run(model, custom and custom._parts()[0])


if __name__ == "__main__":
    sys.exit(main())
