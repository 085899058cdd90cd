import os

from gen_testing.utils.allocator import collect_rarely, keep_freed_memory

# As the command does, and before the slow imports. Forks of `support.forks` import this too.
collect_rarely()
keep_freed_memory()

# Tests with two threads would otherwise spin, while xdist's other worker has the second core.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
