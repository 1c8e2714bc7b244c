"""What the dialects, passes and back ends share."""
