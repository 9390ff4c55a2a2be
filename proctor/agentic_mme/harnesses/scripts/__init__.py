"""Scripts that are copied into the sandbox. They import nothing of Proctor's."""
