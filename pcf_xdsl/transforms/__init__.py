"""The passes, one module or package each. Their patterns are public."""
