"""Remembers fold positions, summaries and learned figures. Losing any of it fails no request."""

from turnfold.store.front import Backend, Store

__all__ = ["Backend", "Store"]
