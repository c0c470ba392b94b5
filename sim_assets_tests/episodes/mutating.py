"""Reads recordings with a few bytes changed. Usage, to fuzz at length: python -m THIS_MODULE FIRST_SEED COUNT"""

import multiprocessing
import random
import resource
import signal
import sys
import tempfile
import traceback
from pathlib import Path

import numpy as np

from sim_assets.api import ReadOptions, SimAssetsError, find_episodes, read_episode
from sim_assets.episodes.acceptance import rejection
from sim_assets_tests.episodes.robosuite_files import write_mimicgen
from sim_assets_tests.factories import record_episode, write_demos
from sim_assets_tests.isaac_recordings import everything, write_demo, write_robolab_terms
from sim_assets_tests.lerobot_sources import write_dataset, write_robocasa
from sim_assets_tests.recordings import write_raw, write_robolab, write_robosuite, write_teleop
from sim_assets_tests.trajectories import write_aloha, write_maniskill, write_robotwin

_MAX_CPU_S, _MAX_MB = 20, 600
_JSON = [b"null", b"[]", b"{}", b'"x"', b"-1", b"0", b"1e999", b"true", b"[[1]]", b"99999999999999999999", b'"\\ud800"']


def recordings(root):
    """Each file that a reader opens, with the folder to read it through."""
    folders = [root / name for name in ("source", "isaac", "robolab", "libero", "robosuite", "teleop", "raw")]
    for folder in folders:
        folder.mkdir()
    record_episode(folders[0] / "episode", steps=3, cameras=["front"], size=(16, 16), boundaries=[1])
    write_demos(folders[1] / "a.hdf5", {0: (3, True)}, camera=True)
    folders.append(write_demo(root / "arena/a.hdf5", everything(), version=1).parent)
    write_robolab_terms(write_robolab(folders[2], {0: (3, True)}), steps=3)
    (folders[2] / "episode_results.jsonl").write_text('{"env_name": "Bowl", "run": 0, "success": true, "dt": 0.1}\n')
    write_robosuite(folders[3] / "a.hdf5", "libero", {0: 1}, 3)
    write_robosuite(folders[4] / "a.hdf5", "robosuite", {0: 1}, 3)
    write_teleop(folders[5] / "a.hdf5", 0, 3)
    write_raw(folders[6], 0, 3)
    folders.append(write_dataset(root / "lerobot_v3", "v3.0", {1: 3, 2: 2}, images=True))
    folders.append(write_robocasa(root / "lerobot_v2", {1: 3}))
    folders += [root / name for name in ("maniskill", "robotwin", "xpolicylab", "aloha")]
    write_maniskill(root / "maniskill/trajectory.h5", {0: True}, 3)
    write_robotwin(root / "robotwin", 0, 3)
    write_robotwin(root / "xpolicylab", 0, 3, new=True)
    write_aloha(root / "aloha/episode_0.hdf5", 0, 3, compress=True, mobile=True)
    folders.append(write_aloha(root / "act/episode_0.hdf5", 0, 3).parent)
    folders.append(write_mimicgen(root / "mimicgen/demo.hdf5").parent)
    files = [(folder, path) for folder in folders for path in sorted(folder.rglob("*.*")) if path.is_file()]
    return [
        (folder, path) for folder, path in files if not path.stem.startswith("image") and "viewport" not in path.stem
    ]


def mutated(data, chance):
    data = bytearray(data)
    if data.lstrip().startswith(b"{") and chance.random() < 0.8:
        at = chance.choice([at for at, byte in enumerate(data) if byte == ord(":")]) + 1
        return bytes(data[:at] + chance.choice(_JSON) + b', "moved":' + data[at:])
    if chance.random() < 0.1:
        return bytes(data[: chance.randrange(len(data))])
    used = [at for at in range(0, len(data), 8) if any(data[at : at + 8])]
    for _ in range(chance.choice([1, 1, 2, 8])):
        at = chance.choice(used[: chance.choice([400, len(used)])]) + chance.randrange(8)
        data[min(at, len(data) - 1)] = chance.choice([0, 1, 255, chance.randrange(256)])
    return bytes(data)


def read_mutated(files, seed):
    """Whether it still reads. Anything but a `SimAssetsError` is a fault of ours, and is raised."""
    chance = random.Random(seed)
    folder, path = chance.choice(files)
    whole = path.read_bytes()
    path.write_bytes(mutated(whole, chance))
    try:
        for location in find_episodes(folder):
            episode = read_episode(location, ReadOptions(fps=20))
            rejection(episode)
            episode.content_digest()
            for camera in episode.cameras:
                for _ in episode.frames(camera.name):
                    pass
            for series in (*episode.signals.values(), *episode.features.values()):
                shapes = [np.shape(row) for row in series.rows()]
                assert shapes == [series.shape] * (episode.length - series.first)
        return True
    except SimAssetsError:
        return False
    finally:
        path.write_bytes(whole)


def _fuzz(seed, end):
    """Prints each seed that raises, or that takes much memory. One that takes too long kills this process."""
    with tempfile.TemporaryDirectory() as scratch:
        made = recordings(Path(scratch))
        while seed.value < end:
            signal.setitimer(signal.ITIMER_PROF, _MAX_CPU_S)
            try:
                read_mutated(made, seed.value)
            except Exception as error:
                ours = [call for call in traceback.extract_tb(error.__traceback__) if "sim_assets/" in call.filename]
                print(seed.value, f"{ours[-1].filename}:{ours[-1].lineno}", repr(error)[:200], flush=True)
            if (peak_mb := resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10) > _MAX_MB:
                print(seed.value, f"took {peak_mb} MB", flush=True)
                return
            seed.value += 1


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    current = multiprocessing.RawValue("q", first)
    while current.value < first + count:
        (child := multiprocessing.Process(target=_fuzz, args=(current, first + count))).start()
        child.join()
        if child.exitcode:
            print(current.value, f"ended the process with {child.exitcode}", flush=True)
        current.value += 1
    print(f"Read {count:,} mutated files.")
