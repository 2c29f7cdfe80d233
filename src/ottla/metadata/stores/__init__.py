"""The metadata stores. One contract test runs against each."""
