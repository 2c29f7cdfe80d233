"""SASL: the mechanisms PLAIN and SCRAM, and the client's side of a login. The broker's is in `broker/security/`."""
