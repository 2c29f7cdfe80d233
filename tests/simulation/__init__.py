"""Stand-ins for the parts of a Host, which replay exactly from a seed."""
