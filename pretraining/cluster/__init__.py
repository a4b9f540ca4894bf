"""What lets many ranks act as one job: the process group and the signals that stop it."""
