"""How large the workloads are. Targets hold for `FULL`; `SMALL` is for a quick comparison, and for debugging."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Sizes:
    files: int
    tasks: int
    idle_tasks: int
    idle_s: int
    watched_episodes: int
    grown_episodes: int
    reviewed_episodes: int
    graph_episodes: int
    episodes_per_core: int
    dataset_episodes: int
    appends: int
    episode_rows: int
    demo_rows: int
    demos_in_file: int
    observations: int
    pairs: int
    cases: int
    arrivals: int
    quiet_s: int


FULL = Sizes(
    files=20,
    tasks=30,
    idle_tasks=500,
    idle_s=300,
    watched_episodes=100_000,
    grown_episodes=10_000,
    reviewed_episodes=20_000,
    graph_episodes=50,
    episodes_per_core=3,
    dataset_episodes=2000,
    appends=100,
    episode_rows=4500,
    demo_rows=3000,
    demos_in_file=2000,
    observations=120,
    pairs=60,
    cases=240,
    arrivals=3,
    quiet_s=15,
)
SMALL = Sizes(
    files=2,
    tasks=3,
    idle_tasks=5,
    idle_s=45,
    watched_episodes=1000,
    grown_episodes=200,
    reviewed_episodes=400,
    graph_episodes=3,
    episodes_per_core=1,
    dataset_episodes=200,
    appends=8,
    episode_rows=150,
    demo_rows=300,
    demos_in_file=100,
    observations=12,
    pairs=12,
    cases=7,
    arrivals=1,
    quiet_s=1,
)
