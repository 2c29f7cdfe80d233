"""Each subclass of Workload in a file of this folder is part of the simulation."""
