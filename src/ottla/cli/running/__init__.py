"""What `ottla run` does: find an App, and run it in one process or several."""
