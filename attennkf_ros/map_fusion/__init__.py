"""An outside pose, once for each pose, as a measurement for core/slow."""
