"""Each Break in a file of this folder is a test that the simulator can fail."""
