"""A reader for each format, which yields parts as `source` describes them."""
