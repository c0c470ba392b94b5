"""Settings that have no effect, most often through a typing slip. Each is a warning."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from sim_assets.common.names import counted
from sim_assets.episodes.edits import Edit
from sim_assets.episodes.rule_keys import acceptance_warnings
from sim_assets.home.decisions import Named, Rule, exclusions, held_out_tasks, splits
from sim_assets.home.edits import load_edits
from sim_assets.home.layout import Home
from sim_assets.home.settings import Settings
from sim_assets.recipes.options import is_family
from sim_assets.stages import lerobot_datasets, source_episodes
from sim_assets.stages.base.recordings import named


def idle_settings(home: Home, settings: Settings) -> list[str]:
    partitions = home.stored_tasks()
    if not partitions:
        return []
    episodes: list[Named] = []
    cameras: set[str] = set()
    edits = load_edits(home)
    rules = exclusions(settings) + [rule for split in splits(settings).items() for rule in held_out_tasks(*split)]
    if rules or edits or settings.screen.cameras:
        for partition in partitions:
            for row in source_episodes.STAGE.salvaged(home, partition).rows:
                episodes.append(named(partition, row))
                cameras.update(row.details.cameras)
    families = {partition.family for partition in partitions}
    combined = settings.datasets.combined

    remarks = list(_idle_rules(rules, episodes))
    for name, recipe in settings.recipes.items():
        idle = [pattern for pattern in recipe.families if not any(is_family(pattern, family) for family in families)]
        remarks += [_unmatched(pattern, f"recipes.{name}.families") for pattern in idle]
    for name in (name for members in combined.values() for name in members if name not in families):
        remarks.append(_unmatched(name, "datasets.combined"))
    remarks += [_unmatched(name, "screen.cameras") for name in settings.screen.cameras if name not in cameras]
    for accept in dict.fromkeys([settings.accept, *(source.accept for source in settings.sources)]):
        remarks += acceptance_warnings(accept)
    warnings = [f"{home.settings_path}: {remark}" for remark in remarks]
    warnings += [f"{home.edits_path}: {remark}" for remark in _idle_edits(edits, episodes)]

    for partition in lerobot_datasets.STAGE.stored_partitions(home):
        link = lerobot_datasets.STAGE.outputs(home, partition)
        if partition.family not in {*families, *combined, *settings.recipes} and link.exists():
            warnings.append(f"{link}: is no longer in the settings, so it is not kept current. Remove this link.")
    return warnings


def _unmatched(entry: str, setting: str) -> str:
    return f"`{entry}` in `{setting}` matches nothing in this home. Check its spelling."


def _idle_edits(edits: Mapping[str, Edit], episodes: list[Named]) -> Iterator[str]:
    """Also those that hold for another episode than the one that they name, as when an entry was copied by hand."""
    names = {episode.episode_id: f"{episode.partition}/{episode.name}" for episode in episodes}
    ids: defaultdict[str | None, list[str]] = defaultdict(list)
    for episode in episodes:
        if episode.episode_id:
            ids[f"{episode.partition}/{episode.name}"].append(episode.episode_id)
    for episode_id, edit in edits.items():
        if episode_id in names:
            if edit.episode in ids and episode_id not in ids[edit.episode]:
                yield (
                    f"the edit under {episode_id} holds for {names[episode_id]}, whose id that is, but its `episode` "
                    f"says {edit.episode}. Correct `episode`, or move the edit to the id {ids[edit.episode][0]}."
                )
        elif episode_id in ids:
            yield (
                f"the edit of {episode_id} has no effect, since edits go by id. In place of that name, write "
                f"{ids[episode_id][0]}."
            )
        else:
            yield (
                f"the edit of {edit.episode or episode_id} has no effect, since no episode has the id {episode_id}. If "
                f"its recording has changed, edit it again. `sim-assets edit {episode_id} --undo` removes this one."
            )


def _idle_rules(rules: list[Rule], episodes: list[Named]) -> Iterator[str]:
    for rule in rules:
        if any(map(rule.names, episodes)):
            continue
        renamed = [episode for episode in episodes if rule.covers(episode)]
        if not renamed:
            yield _unmatched(rule.entry, rule.setting)
            continue
        yield (
            f"`{rule.entry}` in `{rule.setting}` matches no name any more. It still holds for "
            f"{counted(len(renamed), 'renamed episode')}, such as {renamed[0].partition}/{renamed[0].name}. "
            "Write the new name there."
        )
