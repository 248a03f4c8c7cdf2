"""The built-in model plugins. They use the public API of `bench` alone."""
