"""An unconditional diffusion model as an image source."""

__all__: list[str] = []
