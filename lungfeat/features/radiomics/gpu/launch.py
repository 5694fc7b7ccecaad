"""How every kernel here is declared and launched.

A kernel gives one lane to each of `count` items, which are voxels or lines, and its last two parameters are
`count` and `LANES`. A block of lanes is one warp, and each loop's condition is one value for the whole block, so
threads never wait for each other in different places. Triton passes a Python float as float32, so floats travel
in tensors.
"""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import triton
import triton.language as tl
from numpy.typing import NDArray

LANES = 64
INTERPRETED_LANES = 2**16  # Triton's interpreter runs a block as NumPy arrays
MOST_ITEMS = 2**30  # lanes and places in a frame are numbered in 32 bits, with room for a step beyond the end


def kernel(function: Callable[..., None]) -> Any:
    """Compile once for all scans. By default Triton does so anew as sizes and addresses are multiples of 16 or not."""
    variables = [name for name in inspect.signature(function).parameters if name.islower()]
    return triton.jit(function, do_not_specialize=variables, do_not_specialize_on_alignment=variables)


def launch(compiled: Any, count: int, *arguments: Any, fuse: bool = False, **constants: Any) -> None:
    """Only with `fuse` may a product and a sum be rounded as one, which is not how NumPy rounds."""
    if count > MOST_ITEMS:
        raise OverflowError(f"its kernels take {MOST_ITEMS:,} voxels at most")
    width = lanes_for(count)
    compiled[(triton.cdiv(count, width),)](
        *arguments, count=count, **constants, LANES=width, num_warps=1, enable_fp_fusion=fuse
    )


def lanes_for(count: int) -> int:
    return min(triton.next_power_of_2(count), INTERPRETED_LANES) if triton.knobs.runtime.interpret else LANES


def upload(array: NDArray, device: torch.device) -> torch.Tensor:
    """Through pinned memory, so that the host does not wait for the stream."""
    tensor = torch.from_numpy(np.ascontiguousarray(array))
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)


@triton.jit
def my_items(count: int, LANES: tl.constexpr) -> Any:
    """This block's items, and which lanes are live. The others repeat the last item, so they may read but not write."""
    item = tl.program_id(0) * LANES + tl.arange(0, LANES)
    return tl.minimum(item, count - 1), item < count
