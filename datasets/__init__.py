"""The built-in data set plugins. They use the public API of `bench` alone."""
