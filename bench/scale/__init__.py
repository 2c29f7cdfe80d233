"""Studies of size. Each measures at its full size and at a tenth of it."""
