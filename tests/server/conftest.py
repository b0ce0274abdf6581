import pytest


@pytest.fixture
async def proxy(start_proxy):
    return await start_proxy(budget=2000)
