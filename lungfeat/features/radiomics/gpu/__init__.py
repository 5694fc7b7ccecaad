"""The work on voxels as Triton kernels. Their matrices equal those of the CPU's Numba kernels exactly."""
