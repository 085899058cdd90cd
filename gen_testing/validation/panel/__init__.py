"""The Gradio panel: the validator's screen and the study lead's view."""

__all__: list[str] = []
