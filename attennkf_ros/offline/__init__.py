"""An owner's offline tools: replay, reports and calibration."""
