"""The Beam job that writes a table of findings. `steps.py` has the overview."""
