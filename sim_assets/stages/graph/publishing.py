"""`publish`: what its arguments mean beside a home, and which folders of a home it keeps out of."""

import os
from dataclasses import replace
from pathlib import Path

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.paths import real_path, resolve
from sim_assets.common.progress import Progress, silent
from sim_assets.common.publish import refuse_inside
from sim_assets.home.layout import Home
from sim_assets.home.settings import load_settings
from sim_assets.publishing.outgoing import has_validation_now, validation_of
from sim_assets.publishing.results import Publication
from sim_assets.publishing.sending import publish_version
from sim_assets.publishing.targets import Folder, parse_target
from sim_assets.stages.graph.assets import STAGES
from sim_assets.stages.graph.finding import find_dataset


def publish(
    dataset: Path | str, target: Path | str, *, home: Path | str | None = None, progress: Progress = silent
) -> Publication:
    """Copies one version of a dataset, with its validation dataset, and makes it the current one there.

    Args:
        dataset: A dataset's link, one of its versions, or its name in the home.
        target: A folder, `s3://BUCKET/PREFIX` or `hf://datasets/OWNER/NAME`.
        home: Where a name is looked up. By default `SIM_ASSETS_HOME`, else `./sim-assets-home`.
        progress: Called with a label, the files done and their total.

    Returns:
        What `publish --json` prints. Train from its `path`.

    Raises:
        SimAssetsError: The version is damaged, or the target is someone else's or fails. What was current there
            stays so, and calling again resumes.
    """
    parsed = parse_target(os.fspath(target))
    version = resolve(find_dataset(dataset, home))
    if isinstance(parsed, Folder):
        parsed = Folder(resolve(os.path.expanduser(parsed.path)))
        for root in {*version.parents, parsed.path, *parsed.path.parents}:
            if Home(root).exists():
                require_outside(Home(root), parsed.path)
    validation = validation_of(version)
    result = publish_version(version, validation, parsed, progress)
    if validation is None and has_validation_now(version):
        warning = f"No version of the validation dataset goes with {result.version}, so none is published."
        return replace(result, warnings=[*result.warnings, warning])
    return result


def require_outside(home: Home, folder: Path) -> None:
    """Refuses a folder in one of the home's sources, or in one of its own folders, where strays are deleted."""
    for source in load_settings(home.settings_path).sources:
        refuse_inside(folder, real_path(home.resolve(source.path)))
    for name in ("manifests", *(stage.folder for stage in STAGES.values() if stage.folder)):
        if folder.is_relative_to(real_path(home.root / name)):
            raise SimAssetsError(f"{folder}: lies in the home's own folder `{name}`. Choose a folder outside it.")
