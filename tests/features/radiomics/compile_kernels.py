"""Compile recorded launches through Triton's own launcher, with a driver that only names a target.

Run with a pickle of (module, kernel, arguments, options); prints each one's PTX instructions as JSON.
"""

import importlib
import json
import pickle
import re
import sys
from pathlib import Path

import triton
from triton.backends.compiler import GPUTarget

CAPABILITIES = (75, 80, 86, 90)


class Driver:
    def __init__(self, capability):
        self.capability = capability

    def get_current_device(self):
        return self.capability  # compiled kernels are kept by device

    def get_current_stream(self, device):
        return 0

    def get_current_target(self):
        return GPUTarget("cuda", self.capability, 32)


def main(launches):
    found = []
    for capability in CAPABILITIES:
        triton.runtime.driver.set_active(Driver(capability))
        for module, name, arguments, options in launches:
            arguments = [
                triton.MockTensor(each) if str(each).startswith("torch.") else each for each in arguments
            ]
            compiled = getattr(importlib.import_module(module), name).warmup(*arguments, grid=(1,), **options)
            instructions = set(re.findall(r"\b[a-z]+(?:\.[a-z0-9]+)+\b", compiled.asm["ptx"]))
            found.append([capability, name, len(compiled.asm["cubin"]), sorted(instructions)])
    print(json.dumps(found))


if __name__ == "__main__":
    main(pickle.loads(Path(sys.argv[1]).read_bytes()))
