"""The pieces from which the learners are built."""
