"""The scores of a home's exported episodes, as `status --json` shows them and a recipe's `where` reads them."""

from collections.abc import Iterable
from itertools import groupby
from typing import TypedDict

from sim_assets.home.layout import Home
from sim_assets.home.partition import Partition
from sim_assets.stages import accepted_exports, action_replays


class NearestDuplicate(TypedDict):
    episode: str
    distance: float


class Scores(TypedDict):
    length: int | None
    idle_share: float
    smoothness: float
    saturation: float
    nearest_duplicate: NearestDuplicate | None
    replay_drift: float | None


def scores_of(home: Home, tasks: Iterable[Partition], *, nearest: bool = True, drift: bool = True) -> dict[str, Scores]:
    """By `family/task/key`. An episode's nearest duplicate is looked for in those `tasks` that are of its family."""
    scores: dict[str, Scores] = {}
    for _, of_family in groupby(sorted(tasks), lambda task: task.family):
        found = {}
        names = []
        courses = []
        for task in of_family:
            replays = action_replays.STAGE.salvaged(home, task).by_key() if drift else {}
            for row in accepted_exports.STAGE.salvaged(home, task).rows:
                own = row.details.scores
                if own is None or row.folder is None:
                    continue
                replay = replays.get(row.key)
                found[f"{task}/{row.key}"] = Scores(
                    length=row.details.steps,
                    idle_share=own["idle_share"],
                    smoothness=own["smoothness"],
                    saturation=own["saturation"],
                    nearest_duplicate=None,
                    replay_drift=replay.details.max_drift if replay and replay.has_result else None,
                )
                names.append(f"{task}/{row.name}")
                courses.append(own["course"])
        if nearest:
            _note_nearest(list(found.values()), names, courses)
        scores |= found
    return scores


def _note_nearest(scores: list[Scores], names: list[str], courses: list[str]) -> None:
    from sim_assets.exports.scores import nearest_courses

    for of_episode, neighbour in zip(scores, nearest_courses(courses), strict=True):
        if neighbour is not None:
            of_episode["nearest_duplicate"] = {"episode": names[neighbour.position], "distance": neighbour.distance}
