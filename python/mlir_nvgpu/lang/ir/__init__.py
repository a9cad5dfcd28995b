"""Takes values and types, and writes the text of the ops that work on them."""
