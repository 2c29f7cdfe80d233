"""From files into topics and from topics into files, with no line lost or repeated."""
