"""The model APIs. Each folder implements `Model` for one of them."""
