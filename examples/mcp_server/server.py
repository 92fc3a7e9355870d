"""A parcel service as an MCP server."""

from mcp.server import MCPServer
from mcp.types import ToolAnnotations

server = MCPServer("parcels")
READ_ONLY = ToolAnnotations(read_only_hint=True)


@server.tool(annotations=READ_ONLY)
def depot_of(parcel: str) -> str:
    """Gives the depot that holds the parcel with this code."""
    return {"P-71": "Harwick", "P-88": "Lindow"}.get(parcel, "There is no such parcel.")


@server.tool(annotations=READ_ONLY)
def closing_time(depot: str) -> str:
    """Gives the time at which a depot closes."""
    return {"Harwick": "17:45", "Lindow": "20:15"}.get(depot, "There is no such depot.")


if __name__ == "__main__":
    server.run()
