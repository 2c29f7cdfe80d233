"""Declarations of requests and responses, one module per API. Fields stand in wire order."""
