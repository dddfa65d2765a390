"""Child processes, threads, files, the board and systemd."""
