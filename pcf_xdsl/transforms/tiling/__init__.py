"""What tiling and fusion share: one tile of a structured op, and a `pcf.loop` over tiles."""
