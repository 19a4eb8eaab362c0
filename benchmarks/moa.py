"""MOA from Maven Central, run as a separate program."""

import csv
import subprocess

import numpy as np
from platformdirs import user_cache_path

VERSION = "2024.07.0"
LEARNERS = {
    "ARF": "meta.AdaptiveRandomForest -s 10",
    "AUE2": "meta.AccuracyUpdatedEnsemble",
    "naive Bayes": "bayes.NaiveBayes",
}


def fetch():
    jar = user_cache_path("driftwarden") / "moa" / f"moa-{VERSION}.jar"
    if not jar.exists():
        artifact = f"-Dartifact=nz.ac.waikato.cms.moa:moa:{VERSION}"
        command = ["mvn", "-q", "-B", "dependency:copy", artifact, f"-DoutputDirectory={jar.parent}"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return jar


def prequential(X, y, folder):
    """Each learner's accuracy in percent and CPU seconds, as MOA reports them. `y` counts from 0."""
    header = ["@relation stream", *(f"@attribute x{column} numeric" for column in range(X.shape[1]))]
    header += ["@attribute class {" + ",".join(map(str, range(y.max() + 1))) + "}", "@data"]
    np.savetxt(folder / "stream.arff", np.c_[X, y], "%.9g", ",", header="\n".join(header), comments="")
    results = {}
    for name, learner in LEARNERS.items():
        task = (
            f"EvaluateInterleavedTestThenTrain -l ({learner}) -s (ArffFileStream -f stream.arff) -f {len(y)}"
        )
        command = ["java", "-XX:+UseSerialGC", "-cp", str(fetch()), "moa.DoTask", task, "-S"]
        output = subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout
        *_, last = csv.DictReader(output.strip().splitlines())
        results[name] = (
            float(last["classifications correct (percent)"]),
            float(last["evaluation time (cpu seconds)"]),
        )
    return results
