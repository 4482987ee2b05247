"""The built-in runtime, which talks to a model's API itself."""
