"""Offline runs over recorded conversations.

`files` finds the request bodies in what users save, `conversations` joins them and takes them apart into
turns, `trials` sends each turn through the pipeline, and `scoring` judges what would have gone upstream.
"""
