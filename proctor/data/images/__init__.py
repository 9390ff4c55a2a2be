"""Making images safe to send, and telling whether two show the same thing."""
