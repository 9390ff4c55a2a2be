"""Sandboxes on ROCK, a sandbox service on Ray or Kubernetes. See docs/rock.md."""
