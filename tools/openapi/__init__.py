"""A REST API's operations as tools, from its OpenAPI description."""
