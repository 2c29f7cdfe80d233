"""Transactions: the coordinator, replayed from __transaction_state, and each leader's part in them."""
