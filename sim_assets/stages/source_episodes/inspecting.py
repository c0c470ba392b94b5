"""Reading one episode, and deciding whether it is wanted."""

import shlex
from dataclasses import replace

from sim_assets.common.errors import EpisodeProblem, InvalidEpisode, SourceUnavailable, UnsuitableOptions
from sim_assets.common.fingerprint import digest, file_sha256
from sim_assets.episodes import formats
from sim_assets.episodes.acceptance import BrokenRule, rejection
from sim_assets.episodes.editing import with_outcome
from sim_assets.episodes.edits import Edit
from sim_assets.episodes.model import Episode, Location, ReadOptions
from sim_assets.home.decisions import Decisions, Place, exclusions
from sim_assets.home.rows import Cause, Outcome, Row
from sim_assets.simulation.recorded import hides_markers
from sim_assets.stages import collected_episodes
from sim_assets.stages.base.recordings import Recorded, named, unchanged_location
from sim_assets.stages.base.step import Step
from sim_assets.stages.source_episodes.missing import inner_mount
from sim_assets.stages.source_episodes.untouched import Untouched

_PLANNED_DETAILS = ("format", "path", "group", "stamp", "source", "options", "keep_failed", "rerender", "stage")

EDITED_OUT = "Excluded by an edit."


class Inspection:
    """Of one partition's episodes."""

    def __init__(self, step: Step, decisions: Decisions) -> None:
        self.step = step
        self._decisions = decisions
        self._exclusions = exclusions(step.settings)
        self.untouched = Untouched()

    def trigger(self, row: Row[Recorded], rule: str | None) -> str:
        planned = {name: getattr(row.details, name) for name in _PLANNED_DETAILS}
        outcome = self._edit(row).outcome
        only_if_set = [outcome] if outcome else []
        return digest(formats.VERSION, planned, rule, self.is_excluded(row), *only_if_set)

    def _edit(self, row: Row[Recorded]) -> Edit:
        return self.step.context.edit_of(row.details.episode_id)

    def is_excluded(self, row: Row[Recorded]) -> bool:
        return self._exclusion(row) is not None

    def excluded_if_named(self, row: Row[Recorded]) -> Row[Recorded]:
        """For a row whose recording cannot be read. The user can still exclude it."""
        exclusion = self._exclusion(row)
        if exclusion is None:
            return row
        return replace(self._excluded(row, exclusion), trigger=digest(Cause.EXCLUDED))

    def can_stand(self, earlier: Row[Recorded], row: Row[Recorded], rule: str | None) -> bool:
        """Whether a verdict was reached, and the times of its files are all that has changed since."""
        before = earlier.details
        if self.step.force or earlier.retry or earlier.is_undecided or not (before.stored and before.content):
            return False
        if before.stamp == row.details.stamp:
            return False
        return self.trigger(replace(row, details=replace(row.details, stamp=before.stamp)), rule) == earlier.trigger

    def inspect_if_touched(
        self, location: Location, rule: str | None, earlier: Row[Recorded], row: Row[Recorded]
    ) -> Row[Recorded]:
        """For an `earlier` row that `can_stand`."""
        if self.untouched.stored_digest(location) != earlier.details.stored:
            return self.inspect(location, rule, None, row)
        unchanged_location(self.step, row)
        return replace(earlier, trigger=row.trigger, details=replace(earlier.details, stamp=row.details.stamp))

    def inspect(self, location: Location, rule: str | None, content: str | None, row: Row[Recorded]) -> Row[Recorded]:
        """`content` is the recording's digest, if its files have not been touched since that was taken."""
        try:
            episode = formats.read_episode(location, ReadOptions(**row.details.options))
            episode = with_outcome(episode, self.step.context.edit_of(episode.episode_id))
            row = self._described(row, episode, content)
        except (EpisodeProblem, SourceUnavailable):
            exclusion = self._exclusion(row)
            if exclusion is None:
                raise
            return self._excluded(row, exclusion)
        unchanged_location(self.step, row)
        row = replace(row, trigger=self.trigger(row, rule))  # its id is known now
        if exclusion := self._exclusion(row):
            return self._excluded(row, exclusion)
        try:
            reason = rejection(episode, rule, row.details.keep_failed)
        except BrokenRule as error:
            return replace(row, outcome=Outcome.REJECTED, reason=str(error), cause=Cause.BROKEN_RULE)
        _require_nothing_lost(episode, row.details.accepted_with, is_rejected=reason is not None)
        outcome = Outcome.REJECTED if reason else Outcome.ACCEPTED
        return replace(row, outcome=outcome, reason=reason, details=replace(row.details, accepted_with=None))

    def _described(self, row: Row[Recorded], episode: Episode, content: str | None) -> Row[Recorded]:
        location = episode.location
        recording_format = formats.format_named(location.format)
        rerender = row.details.rerender
        unrenderable = episode.provenance.get("unrenderable")
        if rerender and (unrenderable or not recording_format.takes_rendered_pictures):
            why = unrenderable or "Only robosuite, robomimic, LIBERO and RoboCasa demos can take rendered pictures."
            raise UnsuitableOptions(f"{location}: {why} Or remove `rerender` from its source.")
        content = content or episode.content_digest()
        env_config = recording_format.env_config(location)
        details = replace(
            row.details,
            episode_id=episode.episode_id,
            inherited=self._inherited(row.details, episode.episode_id),
            mount=inner_mount(self.step, location, row.details.source),
            content=content,
            stored=recording_format.stored_digests([location]).get(location),
            success=episode.outcome.success,
            fault=episode.outcome.fault,
            steps=episode.length,
            fps=episode.fps,
            cameras=[camera.name for camera in episode.cameras],
            prompt=episode.instruction,
            simulator=episode.provenance["simulator"],
            env_config=file_sha256(env_config) if env_config.is_file() else None,
            unrenderable=unrenderable,
        )
        fingerprint = formats.episode_fingerprint(episode, content)
        if rerender:
            details.hides_markers = hides_markers(location, self.step.context.simulators)
            fingerprint = digest(fingerprint, details.rendering())
        return replace(row, fingerprint=fingerprint, warnings=list(episode.warnings), details=details)

    def _inherited(self, before: Recorded, episode_id: str) -> list[str]:
        """Rules follow an episode when it arrives. One that was here all along is not the one that was renamed."""
        if before.episode_id == episode_id:
            return before.inherited
        following = self._decisions.inherited_by(episode_id, Place(before.path, before.group), self._is_there)
        is_demo = before.group is not None  # whose id follows its content, so that it may be the same one still
        return sorted({*before.inherited, *following}) if is_demo else following

    def _is_there(self, place: Place) -> bool:
        """Whether that very recording is still in a source."""
        path = self.step.home.root / place.path
        is_collected = path.is_relative_to(collected_episodes.STAGE.outputs(self.step.home))
        if not is_collected and not self.step.context.scan.lists(path):
            return False
        return formats.source_stamp(Location(place.format, path, *self.step.partition, place.group)) == place.stamp

    def _exclusion(self, row: Row[Recorded]) -> str | None:
        """Why an edit or an entry of `exclude` leaves the row out, if one does."""
        if self._edit(row).exclude:
            return EDITED_OUT
        if not self._exclusions:
            return None
        episode = named(self.step.partition, row)
        rule = next((rule for rule in self._exclusions if rule.covers(episode)), None)
        if rule is None:
            return None
        reason = "Excluded by `exclude` in the settings."
        return reason if rule.names(episode) else f"{reason} It was renamed after `{rule.key}` named it."

    def _excluded(self, row: Row[Recorded], reason: str) -> Row[Recorded]:
        return replace(row, outcome=Outcome.REJECTED, reason=reason, cause=Cause.EXCLUDED)


def _require_nothing_lost(episode: Episode, accepted_with: list[str] | None, is_rejected: bool) -> None:
    """A recording whose videos or results file have gone still reads, but that is damage and no decision."""
    if accepted_with is None:
        return
    cameras = {camera.name for camera in episode.cameras}
    lost = [f"the camera `{name}`" for name in accepted_with if name not in cameras]
    if is_rejected and episode.outcome.success is None:
        lost.append("its outcome")
    if lost:
        location = episode.location
        raise InvalidEpisode(
            f"{location}: has lost {' and '.join(lost)} since it was accepted, and stays as it was exported. Restore "
            "its files, or exclude it. If the change is meant, read it anew with `sim-assets backfill source_episodes "
            f"--force --partition {shlex.quote(f'{location.family}/{location.task}')}`."
        )
