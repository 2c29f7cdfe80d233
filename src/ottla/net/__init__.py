"""Frames over connections, for the broker and its clients alike."""
