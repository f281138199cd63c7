"""The page that `attennkf evaluate` writes: a verdict, findings and charts."""
