"""The manual's examples, each page's in order."""

import inspect
import re

import matplotlib.pyplot as plt
import pytest

import gllim


@pytest.mark.parametrize(
    "page",
    [
        # One row in a thousand fails the test of its fit by chance.
        pytest.param("../README.md", marks=pytest.mark.filterwarnings("ignore:.*misfit")),
        "python.md",
        "python-inducing.md",
        "inducing-points.md",
        "regression.md",
        "slow-models.md",
        "simulators.md",
        "from-xllim.md",
        "family.md",
        "scaling.md",
        "forward-models.md",
        "priors.md",
        "noise.md",
        "fitting.md",
        pytest.param("examples.md", marks=pytest.mark.filterwarnings("ignore:1 of 3 .*misfit")),
    ],
)
def test_examples_run(repository, page, tmp_path, monkeypatch):
    text = (repository / "docs" / page).read_text(encoding="utf-8")
    examples = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    assert examples
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in examples:
        exec(compile(example, page, "exec"), names)
    plt.close("all")


@pytest.mark.parametrize(
    "module",
    ["gllim", "dask", "inducing", "kernels", "noise", "plot", "priors", "sklearn", "xllim"],
)
def test_public_names_have_docstrings(module):
    module = getattr(gllim, module, gllim)
    for name in module.__all__:
        assert inspect.getdoc(getattr(module, name)), name


def test_the_stub_lists_what_the_compiled_module_has(repository):
    stub = (repository / "crates/gllim-py/python/gllim/_native.pyi").read_text(encoding="utf-8")
    declared = set(re.findall(r"^(?:def|class) (\w+)\b(?!\(Protocol)", stub, re.MULTILINE))
    declared |= set(re.findall(r"^([A-Z_]+): ", stub, re.MULTILINE))
    assert declared == {name for name in vars(gllim._native) if not name.startswith("_")}
