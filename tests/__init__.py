from gen_testing.utils.allocator import collect_rarely, keep_freed_memory

# As the command does, and before the slow imports. Forks of `support.forks` import this too.
collect_rarely()
keep_freed_memory()
