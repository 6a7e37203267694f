"""The learners. Each is handed only what it may know."""
