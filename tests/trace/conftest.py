import pytest

from bot.trace import agent


@pytest.fixture(params=["calls", "lines"])
def mechanism(request):
    return request.param


@pytest.fixture
def tracer(mechanism):
    return agent.Tracer(mechanism, on_fault=lambda fault: None)
