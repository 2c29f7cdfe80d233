"""Each subclass of Check in a file of this folder is part of the simulation."""
