"""Reading one episode of a dataset. Row t of its table is row t of the episode, so nothing is shifted."""

import hashlib
import json
from functools import cache, cached_property
from typing import Any

import numpy as np

from sim_assets.common.errors import InvalidEpisode, RejectedEpisode
from sim_assets.common.fingerprint import digest
from sim_assets.common.lfs import pointer_message
from sim_assets.episodes import hdf5
from sim_assets.episodes.formats import robosuite
from sim_assets.episodes.formats.lerobot import robocasa, series
from sim_assets.episodes.formats.lerobot.catalogue import Catalogue, Entry, has_extras
from sim_assets.episodes.formats.lerobot.info import INFO
from sim_assets.episodes.formats.lerobot.pictures import Images, Video, camera_keys
from sim_assets.episodes.formats.lerobot.tables import Rows
from sim_assets.episodes.formats.lerobot.vectors import Vectors, read_groups
from sim_assets.episodes.hdf5 import require
from sim_assets.episodes.model import (
    SOURCE_COMMANDS,
    Camera,
    Episode,
    Location,
    Outcome,
    ReadOptions,
    Signal,
    choose_cameras,
    choose_instruction,
    choose_rate,
    instruction_fields,
    outcome_of,
    tracing_columns,
)
from sim_assets.episodes.signals import LazySeries, Series
from sim_assets.episodes.videos import EncodedFrames

_SUCCESS = ("next.success", "success", "is_success", "next.is_success", "is_episode_successful", "episode_success")
_RENUMBERED = ("index", "episode_index", "task_index")
_NO_STATES = "It cannot be rendered: of LeRobot datasets, only RoboCasa's hold states, in `extras`."


class Reading:
    """One episode of a catalogue. Making it reads and checks the columns that place its rows."""

    def __init__(self, location: Location, catalogue: Catalogue, entry: Entry) -> None:
        if not entry.length:
            raise RejectedEpisode("Empty: it holds no actions.")
        self._location = location
        self._catalogue = catalogue
        self._info = catalogue.info
        self._root = catalogue.root
        self._entry = entry
        self.fps = catalogue.info.fps
        self.camera_names = list(camera_keys(catalogue.info))
        self._warnings: list[str] = []
        self._rows = rows = Rows(entry.data, entry.index)
        with hdf5.blaming(entry.data):
            require(
                rows.length == entry.length,
                f"it has {rows.length:,} rows of episode {entry.index}, for which `meta` says {entry.length:,}",
            )
            self._frames = rows.scalars("frame_index")
            require(
                (np.diff(self._frames) == 1).all() and abs(self._frames[0]) < 1 << 53,
                f"`frame_index` of episode {entry.index} does not count up by one, so rows are missing or out of order",
            )
            self._timestamps = rows.scalars("timestamp").astype(np.float64)
            require(
                (np.abs(self._timestamps) < 1e9).all() and (np.diff(self._timestamps) > 0).all(),
                f"`timestamp` of episode {entry.index} does not rise",
            )
        self._groups = read_groups(self._root)
        self._vectors = Vectors(location, self._info, rows, self._groups)

    def episode(self, options: ReadOptions) -> Episode:
        location = self._location
        warnings = self._warnings
        fps = choose_rate(self._info.fps, self._root / INFO, options, warnings)
        self._note_timing()
        state_field = [options.state_field] if options.state_field != ReadOptions.state_field else None
        state = self._vectors.signal("state", options.state or state_field, warnings)
        action_source = None if options.action_source in SOURCE_COMMANDS else [options.action_source]
        action = self._vectors.signal("action", options.action or action_source, warnings)
        keys = camera_keys(self._info)
        cameras = {name: self._pictures[keys[name]] for name in choose_cameras(list(keys), location, options)}
        self._note_pictures(cameras, set(keys.values()))
        instructions = self._instructions(options)
        extras, unrenderable = self._extras()
        outcome = self._outcome(extras)
        splits = self._info.splits_of(self._entry.index)
        signals = LazySeries(lambda: self._signals(extras))
        return Episode(
            location=location,
            episode_id=self._identity(state, action),
            content_digest=cache(lambda: self._digest(cameras, [state.names, action.names, outcome.success], extras)),
            fps=fps,
            outcome=outcome,
            state=state,
            action=action,
            cameras=tuple(Camera(name, *pictures.size) for name, pictures in cameras.items()),
            frames=EncodedFrames(
                {name: pictures.clip for name, pictures in cameras.items() if isinstance(pictures, Video)},
                {name: pictures.frames for name, pictures in cameras.items() if isinstance(pictures, Images)},
            ),
            pictures_file=str(self._root),
            columns=tracing_columns(action.values, fps),
            metadata=_plain({**self._entry.described, "ep_meta": extras.meta if extras else None})
            | {"episode_index": self._entry.index, "robot_type": self._info.robot_type}
            | {"success": outcome.success, "splits": splits},
            provenance={
                "simulator": robosuite.SIMULATOR if extras else "unknown",
                "robot": self._info.robot_type,
                "unrenderable": unrenderable,
                "lineage": {},
            },
            warnings=tuple(dict.fromkeys(warnings)),
            signals=signals,
            features=LazySeries(lambda: self._features(signals, extras)),
            **instruction_fields(instructions),
        )

    def checked_extras(self) -> robocasa.Extras:
        """Raises `InvalidEpisode` unless they are sound, and are these rows'."""
        extras = robocasa.read_extras(self._root, self._entry.index, self._entry.length)
        if "observation.state" in self._vectors.columns:
            state = self._rows.numbers("observation.state").reshape(self._rows.length, -1)
            robocasa.require_aligned(extras, state, self._groups)
        return extras

    @cached_property
    def _pictures(self) -> dict[str, Video | Images]:
        """By feature. No file is opened for one that is not used."""
        found: dict[str, Video | Images] = {}
        for key, declared in self._info.features.items():
            if declared.dtype == "video":
                found[key] = Video(key, self._entry.videos[key], self._timestamps, self._info.fps)
            elif declared.dtype == "image":
                found[key] = Images(key, self._rows, self._root)
        return found

    @cached_property
    def _fetched_pictures(self) -> dict[str, Video | Images]:
        """Without the videos that were not downloaded."""
        return {
            key: pictures
            for key, pictures in self._pictures.items()
            if isinstance(pictures, Images)
            or (pictures.place.path.exists() and not pointer_message(pictures.place.path))
        }

    def _note_timing(self) -> None:
        drift = self._timestamps * self._info.fps - np.arange(len(self._timestamps))
        if np.abs(drift).max() > 0.5:
            self._warnings.append(
                "Its timestamps are not the rows' numbers over the rate. Each row has the picture at its timestamp, as "
                "in LeRobot, and the rows are taken as evenly spaced."
            )

    def _note_pictures(self, cameras: dict[str, Video | Images], all_cameras: set[str]) -> None:
        for name, pictures in cameras.items():
            if isinstance(pictures, Video) and pictures.spare_frames > 0:
                self._warnings.append(f"`{name}` has frames after the last row's. They are left out, as in LeRobot.")
        if others := [key for key in self._pictures if key not in all_cameras]:
            self._warnings.append(
                f"Left out, as depth or masks: `{'`, `'.join(others)}`. A recipe's `features` takes them."
            )

    def _instructions(self, options: ReadOptions) -> list[str]:
        tasks = self._catalogue.tasks
        numbers = self._rows.scalars("task_index").tolist()
        texts = {}
        for number in dict.fromkeys(numbers):
            if number not in tasks:
                raise InvalidEpisode(
                    f"{self._catalogue.tasks_path}: has no task {number}, which episode {self._entry.index} names. "
                    f"{hdf5.RESTORE}"
                )
            if self._entry.tasks and tasks[number] not in self._entry.tasks:
                self._warnings.append(
                    "The episode's `tasks` are not those of its rows' `task_index`. The rows' are used, as in LeRobot."
                )
            texts[number] = choose_instruction(tasks[number], self._location, options, self._warnings)
        return [texts[number] for number in numbers]

    def _extras(self) -> tuple[robocasa.Extras | None, str | None]:
        """Or why there are none. The rows and pictures are of use without them."""
        if not has_extras(self._root, self._entry.index):
            return None, _NO_STATES
        try:
            return self.checked_extras(), None
        except InvalidEpisode as error:
            self._warnings.append(f"It cannot be rendered. {error}")
            return None, self._warnings[-1]

    def _outcome(self, extras: robocasa.Extras | None) -> Outcome:
        """Success in any row counts, as in LeRobot's evaluation. `next.done` only marks the end."""
        for name in _SUCCESS:
            stated = self._entry.described.get(name)
            if type(stated) in (bool, int, float) and stated in (0, 1):
                return outcome_of(bool(stated), "")
        for name in _SUCCESS:
            if name in self._vectors.columns and np.isin(flags := self._rows.numbers(name), (0, 1)).all():
                return outcome_of(bool(flags.any()), "")
        # RoboCasa's reward is 1 in a state of success. The state after the last action is not kept, so 0 tells nothing.
        if extras and "next.reward" in self._vectors.columns and (self._rows.numbers("next.reward") == 1).any():
            return Outcome(True)
        return Outcome(None)

    def _identity(self, state: Signal, action: Signal) -> str:
        """Of the usual columns where there are such, so that choosing others keeps the id."""
        hashed = hashlib.sha256()
        for role, signal in (("state", state), ("action", action)):
            usual = self._vectors.usual(role)
            is_usual = not usual or "+".join(usual) == signal.source
            values = signal.values if is_usual else self._vectors.signal(role, usual, []).values
            hashed.update(values.tobytes())
        return digest(self._location.group, hashed.hexdigest())

    def _digest(self, cameras: dict[str, Video | Images], read: list[Any], extras: robocasa.Extras | None) -> str:
        """Leaves out all that an append, or a new version of the format, changes."""
        unused = set(camera_keys(self._info).values()) - {pictures.key for pictures in cameras.values()}
        pictures = {key: stored.digest() for key, stored in self._fetched_pictures.items() if key not in unused}
        columns = {}
        for name in self._rows.names:
            if name not in self._pictures and name not in _RENUMBERED:
                columns[name] = _digest_of(series.column_series(self._rows, name, None))
        columns |= {name: _digest_of(scores) for name, scores in self._scores().items()}
        return digest(pictures, columns, read, self._info.robot_type, extras.digest() if extras else None)

    def _scores(self) -> dict[str, Series]:
        return series.score_series(self._root, self._entry.index, self._frames)

    def _signals(self, extras: robocasa.Extras | None) -> dict[str, Series]:
        rows = self._rows
        columns = [name for name in rows.names if name not in self._pictures]
        found = {name: series.column_series(rows, name, self._info.features.get(name)) for name in columns}
        found |= {key: pictures.series() for key, pictures in self._fetched_pictures.items()}
        if extras:
            found[robocasa.STATES_SIGNAL] = Series.holding(extras.states)
        return found | self._scores()

    def _features(self, signals: LazySeries, extras: robocasa.Extras | None) -> dict[str, Series]:
        found = series.column_features(self._root, signals) | series.picture_features(
            self._info, self._fetched_pictures
        )
        return found | (robocasa.hand_pose(signals, self._groups) if extras else {})


def _digest_of(column: Series) -> str:
    values = column.read()
    return digest(values.tolist()) if values.dtype == object else hashlib.sha256(values.tobytes()).hexdigest()


def _plain(document: dict[str, Any]) -> dict[str, Any]:
    """As JSON has it, for acceptance rules: no NaN, bytes or dates."""
    return dict(json.loads(json.dumps(document, default=str), parse_constant=lambda _: None))
