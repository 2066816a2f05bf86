"""The marks of a study: changed after a look at its results, or run in no sandbox."""

from skillrc.store.plan import Notice, Plan

OF_A_PLAN = ("enlarged", "regraded")
UNSEALED = Notice(
    kind="unsealed",
    message="The agent ran in no sandbox, so it could read the answers, the skill and your home "
    "in every arm. A new study with executor.sandbox=auto rules that out.",
)


def marks_of(plan: Plan) -> list[Notice]:
    """The changes to a study that a gate must be told to allow."""
    return [it for it in plan.warnings if it.kind in OF_A_PLAN]


def ran_unsealed(plan: Plan) -> bool:
    """Whether an agent program did, even in a plan from before there were marks for it."""
    identities = (it.identity.keys() for it in plan.executors.values())
    return any({"addresses", "output"} <= it and "sealed" not in it for it in identities)
