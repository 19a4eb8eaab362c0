"""Every later release must open the format-1 files. Never write them again."""

import hashlib
import json
from base64 import b64decode
from pathlib import Path

from driftwarden.agents.snapshots import INBOX, Snapshots
from driftwarden.schemas.state import unpack
from driftwarden.stages.relay import Inbox, unseal

STORED = json.loads(Path(__file__).with_name("format-1.json").read_text())
HALF_A_BATCH = json.loads(Path(__file__).with_name("format-1-pieces.json").read_text())


def test_a_stored_message_between_the_stages_opens():
    (samples,) = Inbox().receive(unseal(b64decode(STORED["message"])))
    assert (samples.asset, samples.values.tolist()) == ("pump", [[1.5], [2.5]])
    assert samples.origin == ("plant.sensors", 3, 8)


def test_a_stored_snapshot_with_a_patch_opens():
    snapshots = Snapshots({key: b64decode(value) for key, value in STORED["table"].items()})
    chains = snapshots.read_manifest(STORED["manifest"])
    assert len(chains["pump"]) == 2
    assert hashlib.sha256(snapshots.read_state("pump", chains["pump"])).hexdigest() == STORED["sha256"]
    inbox = unpack("inbox", snapshots.read_state(INBOX, chains[INBOX]), Inbox)
    assert inbox.receive(unseal(b64decode(STORED["message"]))) == []


def test_a_stored_inbox_still_has_the_pieces_that_were_waiting():
    inbox = unpack("inbox", b64decode(HALF_A_BATCH["inbox"]), Inbox)
    (samples,) = inbox.receive(unseal(b64decode(HALF_A_BATCH["last piece"])))
    assert samples.values.ravel().tolist() == list(range(8))
