"""Every task, by name."""

from cosmos_reason_ros.core.families import Family
from cosmos_reason_ros.core.parameters import unknown
from cosmos_reason_ros.tasks import describe, events, grounding, planning, prose, verdicts
from cosmos_reason_ros.tasks.task import Task

TASKS = {
    "caption": prose.CAPTION,
    "ask": prose.ASK,
    "detect": grounding.DETECT,
    "point": grounding.POINT,
    "trajectory": grounding.TRAJECTORY,
    "next_action": planning.NEXT_ACTION,
    "plan": planning.PLAN,
    "watch": verdicts.WATCH,
    "events": events.EVENTS,
    "describe": describe.DESCRIBE,
    "plausibility": verdicts.PLAUSIBILITY,
    "critic": verdicts.CRITIC,
    "driving": prose.DRIVING,
    "situation": prose.SITUATION,
}


def task_named(name: str, family: Family | None = None) -> Task:
    """An empty name means ask."""
    if name and name not in TASKS:
        raise unknown("task", name, TASKS)
    if family and family.reward and name in ("plausibility", "critic"):
        return verdicts.REWARD
    return TASKS[name or "ask"]
