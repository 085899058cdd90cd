"""The slow imports of the processes that `forks` starts."""

import gc
from importlib import import_module

_MODULES = [
    "chardet",
    "gen_testing.classifiers.onnx_adapter",
    "gen_testing.cli",
    "gen_testing.reports.charts",
    "gen_testing.reports.page",
    "gen_testing.search.engines.payload",
    "gen_testing.search.runner",
    "gen_testing.training.generator",
    "gen_testing.training.referee",
    "gen_testing.validation.panel.app",
    "gen_testing.workloads.generated.workload",
    "hypothesis",
    "onnx",
    "pytest",
    "scipy.ndimage",
    "scipy.optimize",
    "torch._dynamo",
    "torch.onnx",
    "uvicorn",
]

for name in _MODULES:
    import_module(name)
gc.freeze()  # or each fork would copy their memory, by looking for garbage in it
