import pytest

from tests.support.panel import Panel


@pytest.fixture
def serve():
    panels = []

    def start(*arguments):
        panels.append(Panel(*map(str, arguments)))
        return panels[-1].start()

    yield start
    for panel in panels:
        panel.kill()
