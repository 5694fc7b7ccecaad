"""The docstrings that the API reference is made from."""

import doctest
import importlib
import inspect

import pytest

from docs.build_reference import MODULES


def public_objects(name):
    module = importlib.import_module(name)
    names = getattr(module, "__all__", None) or [
        each for each, value in vars(module).items() if getattr(value, "__module__", None) == name
    ]
    return [getattr(module, each) for each in names if not each.startswith("_")]


@pytest.mark.parametrize("name", MODULES)
def test_everything_is_documented_and_its_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    objects = public_objects(name)
    assert objects and [each for each in objects if not each.__doc__] == []
    for each in objects:
        for example in doctest.DocTestFinder().find(each, module=inspect.getmodule(each)):
            assert runner.run(example).failed == 0
