"""Front ends' and frozen encoders' outputs: computed, cached, and cut into windows."""
