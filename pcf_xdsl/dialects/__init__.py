"""The dialects that this package defines or extends."""
