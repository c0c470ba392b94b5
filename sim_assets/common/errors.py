"""Errors whose message is meant for the user: it names the file, the cause and the remedy."""

from typing import ClassVar


class SimAssetsError(Exception):
    """A request that cannot be carried out. Commands print the message and exit 2.

    Every refusal is one of these, and its message names the file, the cause and the remedy. Any other exception, bar
    an `OSError` from writing an output, is a fault in sim_assets.
    """


class BrokenEnvironment(SimAssetsError):
    """The machine, not the input, is at fault. Never recorded against an episode."""


class SourceUnavailable(SimAssetsError):
    """A source cannot be read just now. What was built from it stays, and the next run tries again."""


class NoSimulator(SimAssetsError):
    """The episode needs a simulator that is not configured. No other is ever put in its place."""


class EpisodeProblem(SimAssetsError):
    """One episode cannot be used. The others are not affected, so a loop over episodes can catch this and go on.

    Attributes:
        state: `invalid` (damaged, or unsuited to the options), `incomplete` (still being recorded), `rejected` (sound
            but unusable, such as empty) or `failed` (its simulator crashed).
    """

    state: ClassVar[str]


class InvalidEpisode(EpisodeProblem):
    """Damaged or inconsistent."""

    state = "invalid"


class UnsuitableOptions(InvalidEpisode):
    """Usable with other options. Where that goes for every episode asked for, a command refuses outright."""


class IncompleteEpisode(EpisodeProblem):
    """Still being recorded, or killed while recording."""

    state = "incomplete"


class RejectedEpisode(EpisodeProblem):
    """Nothing is damaged, but no acceptance rule could make it usable."""

    state = "rejected"


class SimulationFailed(EpisodeProblem):
    """The simulator crashed or hung, or lacks a file. The episode may be sound, so it is tried again."""

    state = "failed"
