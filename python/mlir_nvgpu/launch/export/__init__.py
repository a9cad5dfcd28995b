"""A program for use without Python: its launch metadata, and a C header made from that."""
