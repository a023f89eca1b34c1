"""Folding an OpenAI-compatible SSE stream into one record, in constant memory.

`sse` frames bytes into events, `fold` turns events into a record, `reading` feeds both from
a file, and `client` from a URL.
"""
