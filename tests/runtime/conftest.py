import runpy
from types import SimpleNamespace

import pytest

from tests.conftest import ROOT


@pytest.fixture
def store():
    """The example service's shop, in the test's own folder."""
    shop = SimpleNamespace(**runpy.run_path(str(ROOT / "examples/service/shop.py")))
    shop.set_up()
    shop.tools = [shop.list_orders, shop.cancel_order]
    shop.cancelled = lambda: [row["id"] for row in shop.query("SELECT id FROM orders WHERE status = 'cancelled'")]
    return shop
