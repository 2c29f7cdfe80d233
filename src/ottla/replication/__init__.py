"""The partitions that this broker holds: its role in each, their high watermarks, and the requests that wait."""
