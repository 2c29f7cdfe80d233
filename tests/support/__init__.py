"""What the tests share: brokers to run, tools to find, and ways to wait."""
