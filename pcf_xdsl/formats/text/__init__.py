"""Reading MLIR text: positions, limits, and what xDSL's parser lacks."""
