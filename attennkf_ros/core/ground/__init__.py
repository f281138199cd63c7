"""The ground, as the stance feet show it window by window."""
