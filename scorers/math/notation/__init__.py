"""From text to tokens, and from the tokens of one formula to a tree."""
