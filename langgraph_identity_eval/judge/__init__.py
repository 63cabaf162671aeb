"""Chat models by name, the embedded model and the Judge."""
