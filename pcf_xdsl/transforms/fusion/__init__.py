"""What the passes that fuse into PCF ops share."""
