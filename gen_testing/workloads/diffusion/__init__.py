"""The workload of `generate` with a diffusion model."""

__all__: list[str] = []
