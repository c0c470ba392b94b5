"""Which robosuite demos `state_renders` renders a sample of, for `qa_reports` to compare with their own pictures."""

from itertools import islice
from pathlib import Path

from sim_assets.common.errors import NoSimulator
from sim_assets.common.fingerprint import stamp
from sim_assets.home.rows import Manifest, Row
from sim_assets.stages.base.recordings import Recorded
from sim_assets.stages.base.step import Step

# Raise when the same demo gives another sample.
_VERSION = 1


def sample_inputs(step: Step, source: Row[Recorded], sources: Manifest[Recorded]) -> list[object]:
    """What the sample's fingerprint covers. Raises `NoSimulator`, with the reason, if the demo is to have none."""
    from sim_assets.episodes.formats import robosuite

    details = source.details
    settings = step.settings.renders
    if not _can_be_compared(details):
        raise NoSimulator(details.unrenderable or "To render it, set `rerender` for its source.")
    if not settings.enabled:
        raise NoSimulator("Left out by `renders.enabled` in the settings.")
    chosen = islice((row.key for row in sources.rows if _can_be_compared(row.details)), settings.demos)
    if source.key not in chosen:
        raise NoSimulator("Left out by `renders.demos` in the settings.")
    simulators = step.context.simulators
    backend = simulators.for_recorder(robosuite.SIMULATOR)
    stated = step.settings.simulators.get(backend.name)
    pictures = [details.content, details.cameras, details.options.get("colour_order")]
    return [_VERSION, pictures, settings.samples, simulators.version(backend), stated.asset_dirs if stated else []]


def has_same_assets(render: Path) -> bool:
    """False if it is a demo's sample whose meshes or textures may have changed since, as robosuite's upgrades do."""
    from sim_assets.qa.demo_facts import DemoFacts

    facts = DemoFacts.of(render)
    return facts is None or stamp(facts.assets) == facts.assets_stamp


def _can_be_compared(details: Recorded) -> bool:
    from sim_assets.episodes.formats import robosuite

    has_model = details.unrenderable in (None, robosuite.STATES_FOLLOW_ACTIONS)
    return details.format in robosuite.FORMATS and bool(details.cameras) and has_model and not details.rerender
