"""What the PCF passes share. Nothing here is public."""
