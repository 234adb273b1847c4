import pytest

from mcp_guard.search.suggest import near_refs
from support.toolbox import CATALOG


@pytest.mark.parametrize(
    "typed", ["shop.list_order", "list_orders", "shop_listOrders", "SHOP.LIST_ORDERS", "shop.orders_list"]
)
def test_the_reference_that_was_meant_comes_first(typed):
    assert near_refs(typed, CATALOG)[0] == "shop.list_orders"


@pytest.mark.parametrize("typed", ["", "zebra.quux", "x" * 100_000])
def test_nothing_is_suggested_when_nothing_is_near(typed):
    assert near_refs(typed, CATALOG) == []
