"""The guided probe: a gradient search in the latent space, constrained by the referee."""

__all__: list[str] = []
