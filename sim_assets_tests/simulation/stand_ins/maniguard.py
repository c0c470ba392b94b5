"""Its previews are the recorded pictures, as H.264 at CRF 14."""

import json
import os
import signal
import sys
import time
from pathlib import Path

from sim_assets.episodes.formats.source.recording import Recording
from sim_assets_tests.recordings import write_video

recording, output, fault = Recording(Path(sys.argv[1])), Path(sys.argv[2]), os.environ.get("FAULT")
fault = fault if "000001" in sys.argv[1] else None
observations = [int(each) for each in sys.argv[4:] if each.isdigit()]
print("Stand-in replay", os.getpid())
Path(os.environ.get("PIDS", os.devnull)).write_text(str(os.getpid()))
if fault == "silent":
    sys.exit(0)
time.sleep(600 * (fault == "hang"))
output.mkdir()
for camera in recording.manifest.camera_keys:
    frames = [recording.decode(data, "") for data in recording.jpegs(camera, observations)]
    if fault == "changed":
        frames[-1][100:124, 100:124] ^= 64
    write_video(output / f"{camera}.mp4", frames[: -1 if fault == "short" else None], crf=14)
manifest = {"complete": True, "source_observations": [{"observation_id": each} for each in observations]}
(output / "preview.json").write_text(
    json.dumps(manifest | {"type": "other" if fault == "early" else "recorded_state_playback"})
)
sys.stdout.flush()
os.kill(os.getpid(), signal.SIGSEGV)
