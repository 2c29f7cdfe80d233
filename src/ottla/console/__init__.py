"""The web console: pages and a JSON API over any cluster that speaks Kafka's protocol.

A `Watch` samples each cluster. A view turns a sample, or a live question, into a record, which is rendered as a page or
sent as JSON. `routes` lists the views and the actions, `guard` decides who gets to them, and `server` listens.
"""
