"""From IR to PTX and cubin, through a disk cache."""
