"""The jobs, in the order in which `run` launches them. A dataset waits only for renders that are its pictures."""

import dagster as dg

JOB_ASSETS = {
    "collect_episodes": ("collected_episodes",),
    "render_images": ("source_episodes", "state_renders"),
    "export_episodes": ("source_episodes", "accepted_exports"),
    "build_datasets": ("lerobot_datasets",),
    "index_goldens": ("golden_sets",),
    "check_episodes": ("state_renders", "action_replays", "debug_views", "qa_reports", "diff_gifs"),
    "check_captures": ("captures", "capture_qa_reports", "capture_diff_gifs"),
}
_DESCRIPTIONS = {
    "collect_episodes": "Records one task's attempts with the built-in simulator.",
    "render_images": "Renders every state of one task's demos, where their source asks for that.",
    "export_episodes": "Validates one task's episodes and exports the accepted ones.",
    "build_datasets": "Brings one family's LeRobot dataset up to date with its exports.",
    "index_goldens": "Lists and verifies the current golden sets.",
    "check_captures": "Checks one capture run, and animates its failed frames.",
    "check_episodes": "Renders and replays one task's episodes again, and compares them with the recordings.",
}

JOBS = [dg.define_asset_job(name, list(assets), description=_DESCRIPTIONS[name]) for name, assets in JOB_ASSETS.items()]
