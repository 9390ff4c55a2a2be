"""From tokens to branches: the values of an answer, with their conditions."""
