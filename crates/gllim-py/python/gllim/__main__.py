"""The `gllim` command: the Rust program, which here can also call a Python model."""

from __future__ import annotations

import importlib.util
import sys
from contextlib import redirect_stdout
from pathlib import Path

from . import _native
from ._control import set_progress, set_threads
from ._forward import ForwardModel


def load_model(reference: str) -> ForwardModel:
    """The model that `FILE.py:NAME` names. The file is run as a module beside its neighbours."""
    file, _, name = reference.rpartition(":")
    path = Path(file).resolve()
    if not path.is_file():
        raise SystemExit(f"error: {file}: there is no such file")
    # Under its own name, so that a pool's processes can import it too.
    module_name = path.stem if path.stem not in sys.modules else f"_gllim_model_{path.stem}"
    spec = importlib.util.spec_from_file_location(module_name, path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[module_name] = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(path.parent))
    spec.loader.exec_module(module)
    models = {key: it for key, it in vars(module).items() if isinstance(it, ForwardModel)}
    if name not in models:
        has = (
            f"its models are {', '.join(models)}" if models else "make a gllim.FunctionModel in it"
        )
        raise SystemExit(f"error: {file} has no forward model named {name!r}: {has}")
    return models[name]


def main() -> int:
    """Run the command line in `sys.argv`, and return the exit code."""
    command = _native.Command.parse(["gllim", *sys.argv[1:]])
    if isinstance(command, int):
        return command
    set_threads(command.threads)
    set_progress(False)
    # The table may be on standard output, which a model's own printing must stay out of.
    with redirect_stdout(sys.stderr):
        if command.python_model is None:
            return command.run(None)
        reference, changes = command.python_model
        model = load_model(reference)
        try:
            if changes.blocks():
                model = model._under(model._priors.replaced(changes))
        except ValueError as error:
            raise SystemExit(f"error: {error}") from None
        if model._own_given is not None:
            raise SystemExit("error: give each pixel's geometries in a file, with --model hapke")
        return command.run(model._model)


if __name__ == "__main__":
    sys.exit(main())
