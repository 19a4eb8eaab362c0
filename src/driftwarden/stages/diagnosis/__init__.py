"""The CP-KerNN stage. `stage` and `asset` route the records, and `Faults` diagnoses one asset's rows with:

- a `Classifier`, which is fitted and read-only. It comes from the shared `FaultModel` or from a `Rebuild`;
- a `Diagnoser`, which runs the classifier over the rows. Its kernel, `tracking`, decides what to publish;
- a `Scoreboard` (in `issued`): how often the issued sets held the class that labels gave later;
- `Lessons`: the asset's own labelled rows, and when to rebuild the classifier from them.
"""
