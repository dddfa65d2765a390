"""The running program: its threads, its child processes and their restarts."""
