"""The classic group protocol: members join, one of them assigns the work, and the broker passes it on unread."""
