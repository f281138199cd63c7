"""The ground, as the stance feet show it frame by frame."""
