"""Use torch's threads so that results do not depend on their number. Defined in `cuda_ops`."""

from cuda_ops.threads import even_slices, openmp_entry, parallel_map, single_threaded_matmul

__all__ = ["even_slices", "openmp_entry", "parallel_map", "single_threaded_matmul"]
