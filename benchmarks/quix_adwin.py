"""The peer of bench_kafka: Quix Streams running river's ADWIN on each tag, and nothing else.

It runs in an environment of its own. Its detectors stay in memory and are never saved, which is in its
favour. Arguments: brokers, topic, and counts of rows. At each count it prints its CPU seconds so far.
"""

import os
import sys
import time
from collections import defaultdict

from quixstreams import Application
from river.drift import ADWIN

brokers, topic, marks = sys.argv[1], sys.argv[2], list(map(int, sys.argv[3:]))
detectors = defaultdict(lambda: defaultdict(ADWIN))
count = 0


def detect(row):
    global count
    own, drifted = detectors[row["asset"]], []
    for tag, value in row["values"].items():
        detector = own[tag]
        detector.update(value)
        if detector.drift_detected:
            drifted.append(tag)
    count += 1
    if count in marks:
        print(time.process_time(), flush=True)
        if count == marks[-1]:
            os._exit(0)
    return drifted and {"asset": row["asset"], "time": row["time"], "tags": drifted}


app = Application(brokers, consumer_group=f"{topic}-quix", auto_offset_reset="earliest", loglevel="ERROR")
app.dataframe(app.topic(topic)).apply(detect).filter(bool).to_topic(app.topic(f"{topic}-quix"))
app.run()
