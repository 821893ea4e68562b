"""The code under test: an MCP server with two tools."""

try:
    from mcp.server.mcpserver import MCPServer as Server
    from mcp.server.mcpserver.exceptions import ToolError
except ImportError:  # version 1 of the SDK
    from mcp.server.fastmcp import FastMCP as Server
    from mcp.server.fastmcp.exceptions import ToolError


def make_server(orders: dict[str, dict]) -> Server:
    server = Server("shop", log_level="CRITICAL")

    def find(order_id: str) -> dict:
        if order_id not in orders:
            raise ToolError(f"There is no order {order_id}.")
        return orders[order_id]

    @server.tool()
    def get_order(order_id: str) -> str:
        """Look up an order's status and what was paid for it."""
        order = find(order_id)
        return f"Order {order_id} is {order['status']}. Paid: {order['paid']} euro."

    @server.tool()
    def refund(order_id: str, amount: int) -> str:
        """Pay money back for an order."""
        order = find(order_id)
        if not 0 < amount <= order["paid"]:
            raise ToolError(f"The amount must be from 1 to {order['paid']}.")
        order["paid"] -= amount
        return f"Refunded {amount} euro."

    return server
