"""An outside pose, once per pose and in plain Python. core/outside/ has what each step does for it."""
