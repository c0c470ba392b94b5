"""A policy's process. It needs only NumPy, Python 3.10 and what the policy imports."""

from sim_assets.evaluation.worker.service import PolicyService


def start() -> PolicyService:
    return PolicyService()
