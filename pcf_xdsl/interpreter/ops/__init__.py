"""The definitions of the built-in ops, one module for each dialect or family of them."""
