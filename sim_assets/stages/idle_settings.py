"""Settings that have no effect, most often through a typing slip. Each is a warning."""

from sim_assets.common.names import names_episode, names_task
from sim_assets.home.layout import Home
from sim_assets.home.settings import Settings


def idle_settings(home: Home, settings: Settings) -> list[str]:
    cells, datasets = home.partitions("source_episodes"), settings.datasets
    if not cells:
        return []
    families = {cell.family for cell in cells}
    rows = [
        (f"{cell}/{row.name}", row.details)
        for cell in (cells if settings.exclude or settings.screen.cameras else ())
        for row in home.manifest("source_episodes", cell).rows
    ]
    cameras = {camera for _, details in rows for camera in details.get("cameras", ())}
    unmatched = {
        "exclude": [
            entry
            for entry in settings.exclude
            if not any(names_episode(entry, path, details.get("episode_id")) for path, details in rows)
        ],
        "datasets.validation.tasks": [
            entry for entry in datasets.validation.tasks if not any(names_task(entry, *cell) for cell in cells)
        ],
        "datasets.combined": [name for names in datasets.combined.values() for name in names if name not in families],
        "screen.cameras": [name for name in settings.screen.cameras if name not in cameras],
    }
    warnings = [
        f"{home.settings_path}: `{entry}` in `{key}` matches nothing in this home. Check its spelling."
        for key, entries in unmatched.items()
        for entry in entries
    ]
    for dropped in {each.family for each in home.partitions("lerobot_datasets")} - families - datasets.combined.keys():
        if (link := home.outputs("lerobot_datasets") / dropped).exists():
            warnings.append(f"{link}: is no longer in the settings, so it is not kept current. Remove this link.")
    return warnings
