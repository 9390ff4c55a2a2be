"""The value of a tree, exactly or to many places, in a bounded number of steps."""
