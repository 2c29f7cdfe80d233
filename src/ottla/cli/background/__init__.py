"""Processes that outlive the command that started them: how they start, log, are found and are stopped."""
