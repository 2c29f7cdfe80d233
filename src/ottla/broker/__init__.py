"""The server: listeners, connections, a handler for each API, and the wiring that starts and stops it all."""
