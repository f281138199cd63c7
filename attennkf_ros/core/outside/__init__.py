"""What a step does for an outside pose: it remembers /odom, and carries it into the map. outside/ has the rest."""
