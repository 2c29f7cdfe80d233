"""TLS, for a broker's listeners and for outgoing connections alike."""
