"""The one mechanism that keeps a partition current: plan a row per episode, and redo the rows that changed."""

import os
import time
import traceback
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass, field, replace
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any, Generic

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.fingerprint import digest, folder_checksum
from sim_assets.common.names import counted
from sim_assets.common.parallel import ordered_map
from sim_assets.common.publish import remove_if_empty, withdraw
from sim_assets.home.rows import Cause, Details, Manifest, Outcome, Row
from sim_assets.stages.base.stage import Stage
from sim_assets.stages.base.step import Damage, Foreseen, OwnError, Step, Update
from sim_assets.stages.base.work import Attempt, Work, attempt, folder_of, has_outputs, keeping_folder, keeping_outputs

_CHECKPOINT_S = 5
_LOGGED_TRACEBACKS = 5


@dataclass
class _Progress(Generic[Details]):
    """A partition while it is being updated."""

    plan: list[Work[Details]]
    rows: dict[str, Row[Details]]
    pending_upstream: list[str]
    redone: list[str] = field(default_factory=list)
    postponed: list[str] = field(default_factory=list)
    unsuitable: dict[str, Row[Details]] = field(default_factory=dict)
    """Held back until it is known that the settings are not simply mistyped."""
    own_errors: list[tuple[str, Exception]] = field(default_factory=list)

    def manifest(self) -> Manifest[Details]:
        keys = [work.row.key for work in self.plan]
        pending = [key for key in (*keys, *self.pending_upstream) if key not in self.rows]
        return Manifest([self.rows[key] for key in keys if key in self.rows], pending)


class EpisodeStage(Stage[Details]):
    """A stage that plans its work by episode. If it reads other assets, it has a row for each row of the first."""

    label: str
    """What the progress bar calls the work."""
    parallel: bool = False
    """Whether episodes are worked on side by side. Work that needs a simulator says so by its `workers` instead."""
    owns_outputs: bool = True
    """Whether it can make its outputs again. If so, it deletes those that no row names."""
    delivered: Outcome | None = None
    """The outcome that feeds the dataset. Settings that suit none of the rows which have it are refused."""
    unforeseeable: str | None = None
    """What a dry run says that it cannot know of this work."""

    @abstractmethod
    def plan(self, step: Step, earlier: Manifest[Details]) -> list[Work[Details]]:
        """The work for every episode, done or not. It is cheap, and opens no recording."""

    def folder_for(self, step: Step, key: str) -> Path:
        """Where the outputs of the row with that key belong."""
        return self.outputs(step.home, step.partition) / key

    def is_intact(self, step: Step, row: Row[Details]) -> bool:
        """Whether a row whose inputs are unchanged can stay. It is cheap."""
        return has_outputs(step.home, row)

    def matches_hashes(self, folder: Path, row: Row[Details]) -> bool:
        """Reads every byte of the row's outputs."""
        return folder_checksum(folder, row.files) == row.checksum

    def was_redone(self, earlier: Row[Details], row: Row[Details]) -> bool:
        """Whether the work that led from one to the other counts. It does not if it only found the outputs sound."""
        return True

    def was_made(self, row: Row[Details]) -> bool:
        """As `was_redone`, for a row that is new."""
        return True

    def follows(self) -> Stage[Any] | None:
        """The asset whose rows it follows."""
        return self.reads[0] if self.reads else None

    def planned(self, upstream: Row[Any], *inputs: object) -> Row[Details]:
        """The row that follows from `upstream`, with a fingerprint of `inputs`."""
        fingerprint = digest(*inputs)
        return Row(upstream.key, upstream.name, self.details(), fingerprint=fingerprint, trigger=fingerprint)

    def skipped(
        self, upstream: Row[Any], reason: str | None, cause: Cause | None = Cause.NOT_APPLICABLE
    ) -> Work[Details]:
        """Nothing to do for this episode; by default, for a reason of this asset's own."""
        row = self.planned(upstream, upstream.fingerprint, upstream.outcome, reason)
        row.outcome = Outcome.SKIPPED
        row.reason = reason
        row.cause = cause
        return Work(row)

    def passed_over(self, upstream: Row[Any], earlier: Row[Details] | None) -> Work[Details]:
        """Nothing to do, for the reason that `upstream` gives. If that is a fault, what was made earlier stays."""
        if not upstream.is_undecided:
            return self.skipped(upstream, upstream.reason, None)
        if earlier and earlier.folder:
            return Work(earlier)
        return self.skipped(upstream, upstream.reason, Cause.WAITING)

    def is_current(self, step: Step) -> bool:
        stored = self.manifest_if_sound(step.home, step.partition)
        earlier = stored or Manifest()
        state = self._begin(step, earlier)
        if stored is None:
            return not state.plan and not step.home.has_traces(step.partition)
        if len(state.plan) != len(earlier.rows) or state.manifest().pending != earlier.pending:
            return False
        if not all(self._is_done(step, work, state.rows) for work in state.plan):
            return False
        return not self._strays(step, earlier, earlier)

    def update(self, step: Step) -> Update:
        with step.home.lock(self.name, *step.partition), closing(step.context.simulators):
            earlier = self.salvaged(step.home, step.partition)
            state = self._begin(step, earlier)
            forced = self._forced(step, state.plan)
            todo = [work for work in state.plan if work.row.key in forced or not self._is_done(step, work, state.rows)]
            try:
                self._work_through(step, todo, state, self.label)
                self._refuse_slip(step, state)
                state.rows |= state.unsuitable
            finally:
                manifest = self._checkpoint(step, state)
            self._sweep(step, earlier, manifest)
        self._raise_own_errors(step, state)
        return Update(manifest, len(state.redone), state.postponed)

    def rehearse(self, step: Step) -> Foreseen:
        state = self._begin(step, self.salvaged(step.home, step.partition))
        todo = [
            Work(work.row, partial(self.foresee, step, work, state.rows.get(work.row.key))) if work.run else work
            for work in state.plan
            if not self._is_done(step, work, state.rows)
        ]
        self._work_through(step, todo, state, f"Looking ahead at {self.name}")
        self._refuse_slip(step, state)
        state.rows |= state.unsuitable
        self._checkpoint(step, state)
        self._raise_own_errors(step, state)
        unknown = [self.unforeseeable] if self.unforeseeable and state.redone else []
        return Foreseen([state.rows[key] for key in state.redone], postponed=state.postponed, unknown=unknown)

    def foresee(self, step: Step, work: Work[Details], earlier: Row[Details] | None, row: Row[Details]) -> Row[Details]:
        """What `work` is expected to make of `row`. It writes nothing. By default, the work goes as it did before."""
        if earlier and earlier.has_result:
            return replace(earlier, fingerprint=row.fingerprint, trigger=row.trigger, retry=False, cause=None)
        return replace(row, outcome=Outcome.WRITTEN, folder=step.home.stored(self.folder_for(step, row.key)))

    def _raise_own_errors(self, step: Step, state: _Progress[Details]) -> None:
        if state.own_errors:
            key, error = state.own_errors[0]
            raise OwnError(
                f"`{self.name}` met an error in sim_assets itself on {counted(len(state.own_errors), 'episode')}, "
                f"first on {step.partition}/{key}: {type(error).__name__}: {error}. The other episodes are done, and "
                "nothing is withdrawn. Please report it with the traceback."
            ) from error

    def _begin(self, step: Step, earlier: Manifest[Details]) -> _Progress[Details]:
        pending = self._pending_upstream(step, earlier)
        rows = earlier.by_key()
        plan = self.plan(step, earlier) + [Work(rows[key]) for key in pending if key in rows]
        return _Progress(plan, rows, pending)

    def _pending_upstream(self, step: Step, earlier: Manifest[Details]) -> list[str]:
        """Refuses if the manifest that it follows is lost: that would look like the deletion of every episode."""
        upstream = self.follows()
        if upstream is None:
            return []
        path = upstream.manifest_path(step.home, step.partition)
        if not path.exists() and (earlier.rows or (self.folder and self.outputs(step.home, step.partition).exists())):
            raise SimAssetsError(
                f"{path}: is missing, so nothing that depends on it is changed. `sim-assets run` writes it again."
            )
        return upstream.manifest(step.home, step.partition).pending

    def _is_done(self, step: Step, work: Work[Details], rows: dict[str, Row[Details]]) -> bool:
        row = rows.get(work.row.key)
        if row is None or row.trigger != work.row.trigger:
            return False
        return work.run is None or (not row.retry and self.is_intact(step, row))

    def _forced(self, step: Step, plan: list[Work[Details]]) -> set[str]:
        """A sample takes episodes with a golden set first, and others from day to day."""
        if not step.force:
            return set()
        keys = [work.row.key for work in plan if work.run]
        if step.sample is None:
            return set(keys)
        today = date.today().isoformat()

        def rank(key: str) -> tuple[bool, str]:
            has_golden = bool(step.context.goldens.current_versions(f"{step.partition}/{key}"))
            return not has_golden, digest(today, key)

        return set(sorted(keys, key=rank)[: step.sample])

    def _work_through(self, step: Step, todo: list[Work[Details]], state: _Progress[Details], doing: str) -> None:
        label = f"{doing} {step.partition}"
        step.progress(label, 0, len(todo))
        saved_at = time.monotonic()
        with self.attempts(step, todo) as attempts:
            for done, (work, result) in enumerate(zip(todo, attempts, strict=True), 1):
                if result.row is None:
                    state.postponed.append(str(result.error))
                else:
                    self._note_row(step, work, result.row, state)
                    if result.error:
                        self._note_own_error(step, work.row.key, result.error, state)
                step.progress(label, done, len(todo))
                if time.monotonic() - saved_at > _CHECKPOINT_S:  # so that a kill loses little
                    self._checkpoint(step, state)
                    saved_at = time.monotonic()

    def attempts(self, step: Step, todo: list[Work[Details]]) -> AbstractContextManager[Iterator[Attempt[Details]]]:
        """Carries out the work, and gives its endings in order."""
        from sim_assets.simulation.pool import pooled

        if self.parallel:
            return nullcontext(ordered_map(attempt, todo))
        allowed = [work.workers for work in todo if work.run]
        return pooled(attempt, todo, step.context.simulators, min([*allowed, len(allowed)]))

    def _note_row(self, step: Step, work: Work[Details], row: Row[Details], state: _Progress[Details]) -> None:
        earlier = state.rows.get(row.key)
        row = keeping_outputs(row, earlier)
        if row.is_undecided and row.folder is None and self.owns_outputs and self.folder_for(step, row.key).is_dir():
            row = keeping_folder(row, step.home, self.folder_for(step, row.key))
        if work.run and (self.was_redone(earlier, row) if earlier else self.was_made(row)):
            state.redone.append(row.key)
        if work.run and row.cause in (Cause.UNSUITABLE, Cause.BROKEN_RULE):
            state.unsuitable[row.key] = row
        else:
            state.rows[row.key] = row

    def _note_own_error(self, step: Step, key: str, error: Exception, state: _Progress[Details]) -> None:
        traceback.clear_frames(error.__traceback__)  # which would keep each episode's pictures in memory
        state.own_errors.append((key, error))
        if len(state.own_errors) <= _LOGGED_TRACEBACKS:
            step.log_error(f"{step.partition}/{key}: {''.join(traceback.format_exception(error))}")

    def _checkpoint(self, step: Step, state: _Progress[Details]) -> Manifest[Details]:
        manifest = state.manifest()
        holds_something = manifest.rows or manifest.pending
        if holds_something or step.home.has_traces(step.partition):  # a key that names nothing must leave none
            self.save(step.home, step.partition, manifest)
        return manifest

    def _refuse_slip(self, step: Step, state: _Progress[Details]) -> None:
        """A mistyped camera or rule is stopped at once, and changes no row."""
        keys = [row.key for row in state.manifest().rows if row.outcome == self.delivered]
        if keys and all(key in state.unsuitable for key in keys):
            reason = state.unsuitable[keys[0]].reason
            raise SimAssetsError(f"{step.home.settings_path}: {reason} Nothing is withdrawn.")

    def _strays(self, step: Step, earlier: Manifest[Details], manifest: Manifest[Details]) -> list[Path]:
        """Outputs that no row names: those just withdrawn, and those that a killed run had yet to delete."""
        if not self.owns_outputs:
            return []
        folder = self.outputs(step.home, step.partition)
        stored = step.home.stored(folder)
        wanted = {row.folder for row in manifest.rows}
        if stored in wanted or not folder.is_dir():
            return []
        names = [name for name in os.listdir(folder) if f"{stored}/{name}" not in wanted]
        if manifest.pending:  # an output that was never listed may be that of an episode which has no row yet
            listed = {row.folder for row in earlier.rows}
            names = [name for name in names if f"{stored}/{name}" in listed]
        return [folder / name for name in names]

    def _sweep(self, step: Step, earlier: Manifest[Details], manifest: Manifest[Details]) -> None:
        for path in self._strays(step, earlier, manifest):
            withdraw(path)
        if self.owns_outputs:
            folder = self.outputs(step.home, step.partition)
            remove_if_empty(folder)
            remove_if_empty(folder.parent)

    def verify(self, step: Step) -> list[Damage]:
        with step.home.lock(self.name, *step.partition):
            manifest = self.reported(step)
            rows = [row for row in manifest.rows if row.folder]
            sound = ordered_map(lambda row: self._is_sound(step, row), rows)
            damaged = [row for row, is_sound in zip(rows, sound, strict=True) if not is_sound]
            if damaged and self.owns_outputs:
                marked = {row.key: replace(row, retry=True, cause=Cause.DAMAGED_OUTPUT) for row in damaged}
                rows = [marked.get(row.key, row) for row in manifest.rows]
                self.save(step.home, step.partition, replace(manifest, rows=rows))
        return [Damage(folder_of(step.home, row), self.owns_outputs) for row in damaged]

    def _is_sound(self, step: Step, row: Row[Details]) -> bool:
        try:
            return has_outputs(step.home, row) and self.matches_hashes(folder_of(step.home, row), row)
        except (SimAssetsError, OSError):
            return False
