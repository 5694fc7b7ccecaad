import subprocess
import sys

EVERY_MODULE = """
import importlib, pkgutil, sys
for name in ("evaluation", "learn", "tables"):
    package = importlib.import_module(f"lungfeat.{name}")
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        if not module.name.endswith(".convnet"):  # the one learner that is built on torch
            importlib.import_module(module.name)
print(*sorted({"torch", "SimpleITK", "matplotlib"} & set(sys.modules)))
"""


def test_the_modelling_packages_load_no_imaging_or_drawing_library():
    done = subprocess.run([sys.executable, "-c", EVERY_MODULE], capture_output=True, text=True, check=True)
    assert done.stdout.split() == []
