"""Passes that rewrite old tool results and leave every message in its place."""
