"""Start the trials, repeat them and report. Nothing here imports what is measured."""
