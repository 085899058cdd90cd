"""The frontier probe: pairs of images on either side of the decision boundary (DeepJanus)."""

__all__: list[str] = []
