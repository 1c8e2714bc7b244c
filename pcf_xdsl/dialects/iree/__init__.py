"""The few names from IREE's other dialects that its PCF files use."""
