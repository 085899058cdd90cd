"""Use torch's threads so that results do not depend on their number. Defined in `cuda_ops`."""

from cuda_ops.threads import even_slices, serial_products, shared_map, thread_pool

__all__ = ["even_slices", "serial_products", "shared_map", "thread_pool"]
