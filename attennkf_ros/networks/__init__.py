"""Model files: checking that they fit, and running them with onnxruntime."""
