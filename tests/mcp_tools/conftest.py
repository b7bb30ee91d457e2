import pytest

from tests.mcp_tools.servers import Canned, Shop


@pytest.fixture(params=["stdio", "http", "sessions"])
def shop(request, tmp_path):
    shop = Shop(tmp_path / "shop", request.param)
    try:
        shop.start()
        yield shop
    finally:
        shop.stop()


@pytest.fixture
def canned(tmp_path):
    return Canned(tmp_path, "canned")
