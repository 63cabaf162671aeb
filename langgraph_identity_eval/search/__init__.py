"""What runs the engine many times: attack search, shrinking and memory blame."""
