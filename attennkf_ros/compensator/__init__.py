"""Features for AttenNC, the ONNX runtime, and applying the residual."""
