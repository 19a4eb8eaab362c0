"""The pipeline without a command line: its settings, the run over files, training and replays.

`inputs` is the one way in. Nothing here prints: progress and rejects go to callbacks.
"""
