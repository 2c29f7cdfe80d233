"""What the cluster agrees on: an immutable image, the changes that lead to the next, and the rules that make them."""
