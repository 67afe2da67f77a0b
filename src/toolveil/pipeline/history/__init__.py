"""A conversation's messages on their way to a model: each is read once, and sent with the same bytes ever after."""
