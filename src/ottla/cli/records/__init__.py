"""What the commands and scripts that read and write records are made of.

In: `sources` gives lines, `line_format` or `export_format` makes records of them, and `sending` writes those.
Out: `receiving` reads records, `layouts` or `export_format` makes lines of them, and `outlet` writes those.
"""
