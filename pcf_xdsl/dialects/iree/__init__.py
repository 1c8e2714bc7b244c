"""The names from IREE's other dialects that its dispatches and models use."""
