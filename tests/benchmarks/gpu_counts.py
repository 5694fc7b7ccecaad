"""What a 600-slice scan asks of a GPU, counted without one: python -m tests.benchmarks.gpu_counts

The GPU's code runs on tensors without data, and gets the CPU's answers wherever it reads from the card. Kernels'
loads, stores and arithmetic are counted in Triton's interpreter on a smaller phantom, and scaled by the voxels.
No credit is taken for caches. Nothing here is a time on a GPU.
"""

import os

os.environ["TRITON_INTERPRET"] = "1"

import ctypes
import time
import weakref
from collections import Counter, deque
from contextlib import ExitStack, contextmanager, suppress
from unittest.mock import patch

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from triton.runtime import interpreter

from lungfeat import chest_phantom, load_segmenter, radiomics_features
from lungfeat.device import CPU, in_pieces, unshared
from lungfeat.features.encoder import Encoder, inference
from lungfeat.features.encoder.identity import PAPER_BOX
from lungfeat.features.encoder.network import load_network
from lungfeat.features.radiomics import RadiomicsSettings, laplacian
from lungfeat.features.radiomics.backend import NumbaBackend
from lungfeat.features.radiomics.gpu.backend import TritonBackend
from lungfeat.features.radiomics.measure import ImageMeasurement
from lungfeat.features.radiomics.preprocess import prepare

SHAPE, SHRINK = (600, 512, 512), 8
SORT_LAUNCHES = 20  # a radix sort takes a pass for each byte of its keys, and some kernels around them
READS = ("pick", "count_below", "central_sums", "count")
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4
META, aten = torch.device("meta"), torch.ops.aten


class Tracer(TorchDispatchMode):
    """Counts torch's operations, and the time spent between them."""

    def __init__(self):
        super().__init__()
        self.counts, self.live = Counter(), {}

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        start, kwargs = time.thread_time(), kwargs or {}
        if func is aten._to_copy.default and args[0].is_meta and kwargs.get("device") == CPU:
            self.counts["syncs"] += 1
            result = torch.zeros(args[0].shape, dtype=args[0].dtype)
            if result.shape == (2,):  # the mean and the mean square of the encoder's input
                result[1] = 1
        else:
            result = func(*args, **kwargs)
            if not func.is_view and "empty" not in func.__name__:
                self._count(func, args, result)
            self._watch(result)
        self.counts["host s"] -= time.thread_time() - start
        return result

    def _count(self, func, args, result):
        tensors = [leaf for leaf in tree_leaves((args, result)) if isinstance(leaf, torch.Tensor)]
        if func in (aten.index.Tensor, aten.searchsorted.Tensor, aten.new_zeros.default):
            tensors = tensors[1:]  # hardly any of the first is read
        moved = sum(tensor.nbytes for tensor in tensors)
        if func is aten.sort.default:  # each pass reads and writes the keys and their indices
            moved += 2 * args[0].itemsize * sum(tensor.nbytes for tensor in result)
        self.counts["launches"] += SORT_LAUNCHES if func is aten.sort.default else 1
        self.counts["GB"] += moved / 1e9
        if func.overloadpacket in (aten.mean, aten.sum, aten.sub_):
            self.counts["TFLOP"] += args[0].numel() / 1e12

    def _watch(self, result):
        outputs = [leaf for leaf in tree_leaves(result) if isinstance(leaf, torch.Tensor) and leaf.is_meta]
        for storage in (tensor.untyped_storage() for tensor in outputs):
            if id(storage) not in self.live:
                self.live[id(storage)] = storage.nbytes()
                weakref.finalize(storage, self.live.pop, id(storage))
        scratch = 2 * sum(tensor.nbytes for tensor in outputs) if len(outputs) > 1 else 0  # a sort's
        self.counts["GiB"] = max(self.counts["GiB"], (sum(self.live.values()) + scratch) / 2**30)

    def turns(self, hu, device):
        @contextmanager
        def turn():
            with self:
                tensor = torch.empty(hu.shape, device=META) if device == META else torch.from_numpy(hu)
                start = time.thread_time()
                yield tensor
                self.counts["host s"] += time.thread_time() - start

        return turn


def kernels_work(counts):
    """Bytes and float64 operations of all lanes of all Triton kernels."""
    builder = interpreter.InterpreterBuilder

    def accessing(name, pointers_at, mask_at, times):
        real = getattr(builder, name)

        def counted(*arguments):
            width = arguments[pointers_at].get_element_ty().primitive_bitwidth / 8
            lanes = np.count_nonzero(arguments[mask_at].data)
            counts["GB"] += times * width * lanes * SHRINK**3 / 1e9 if lanes > 1 else 0
            return real(*arguments)

        return patch.object(builder, name, counted)

    def computing(self, left, right, operation, real=builder.binary_op):
        if left.data.dtype == np.float64:
            counts["TFLOP"] += left.data.size * SHRINK**3 / 1e12
        return real(self, left, right, operation)

    scan, mask = chest_phantom(tuple(side // SHRINK for side in SHAPE), 0.15)
    with (
        accessing("create_masked_load", 1, 2, 1),
        accessing("create_masked_store", 1, 3, 1),
        accessing("create_atomic_rmw", 2, 4, 2),
        patch.object(builder, "binary_op", computing),
        patch.object(laplacian, "LARGE_REGION_VOXELS", 0),
        patch(
            "lungfeat.features.radiomics.gpu.launch.INTERPRETED_LANES", 8192
        ),  # few lanes idle in the last block
    ):
        radiomics_features(scan, mask, turn=unshared(scan.hu, CPU))


def radiomics(scan, mask):
    settings, answers, tracer = RadiomicsSettings.load(), deque(), Tracer()
    measurement = ImageMeasurement([prepare(scan, mask.labels, settings)], settings)

    def recording(real):
        return lambda *arguments: answers.append(real(*arguments)) or answers[-1]

    def replaying(real):
        def replay(*arguments):
            with suppress(ArithmeticError):  # the totals of no data
                real(*arguments)
            return answers.popleft()

        return replay

    with ExitStack() as stack:
        for name in READS:
            stack.enter_context(patch.object(NumbaBackend, name, recording(getattr(NumbaBackend, name))))
            stack.enter_context(patch.object(TritonBackend, name, replaying(getattr(TritonBackend, name))))
        for image in measurement.images:
            measurement._tally(NumbaBackend(scan.hu, measurement.whole), image)
        launch = lambda *arguments, **options: tracer.counts.update(launches=1)  # noqa: E731
        stack.enter_context(patch.object(interpreter.InterpretedFunction, "run", launch))
        measurement._tally_on_gpu(tracer.turns(scan.hu, META))
    kernels_work(tracer.counts)
    return tracer.counts


def segmenter(scan):
    """On CPU tensors, because its steps depend on the data, and in a GPU's batches."""
    tracer = Tracer()
    for option, value in (
        (M_MMAP_MAX, 0),
        (M_TRIM_THRESHOLD, -1),
    ):  # freeing a GPU's tensor costs no system call
        ctypes.CDLL(None).mallopt(option, value)
    with patch("lungfeat.segmenter.network.in_pieces", lambda work, size: in_pieces(work, 16 * size)):
        load_segmenter().segment(scan, CPU, tracer.turns(scan.hu, CPU))
    return {name: tracer.counts[name] for name in ("launches", "host s")}


def encoder(scan, mask):
    tracer = Tracer()
    with patch.dict(inference.STEM_VOXELS, meta=inference.STEM_VOXELS["cuda"]):
        network = Encoder(load_network("untrained"), PAPER_BOX, META, torch.bfloat16)
        network.features(scan, mask, tracer.turns(scan.hu, META))
    return {name: tracer.counts[name] for name in ("launches", "GiB", "host s")}


def main():
    scan, mask = chest_phantom(SHAPE, 0.15)
    print(
        f"{np.count_nonzero(mask.labels):,} lung voxels; `host s` is the Python between calls to torch, in turns"
    )
    with patch.object(torch.Tensor, "tolist", lambda tensor: tensor.cpu().numpy().tolist()):
        for name, count in (
            ("encoder", lambda: encoder(scan, mask)),
            ("segmenter", lambda: segmenter(scan)),
            ("radiomics", lambda: radiomics(scan, mask)),
        ):
            print(f"{name:10}", *(f"{value:8.4g} {unit}" for unit, value in count().items()), flush=True)


if __name__ == "__main__":
    main()
