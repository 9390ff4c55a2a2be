"""Running a task's check, and gathering the evidence that the gates against cheating read."""
