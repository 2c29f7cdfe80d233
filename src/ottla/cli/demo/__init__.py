"""`ottla demo`: a temporary cluster, and a shop that keeps it busy."""
