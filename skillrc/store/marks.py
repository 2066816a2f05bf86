"""The mark of a study whose agent program ran in no sandbox."""

from skillrc.store.plan import Notice, Plan

UNSEALED = Notice(
    kind="unsealed",
    message="The agent ran in no sandbox, so it could read the answers, the skill and your home "
    "in every arm. A new study with executor.sandbox=auto rules that out.",
)


def ran_unsealed(plan: Plan) -> bool:
    """Whether an agent program did, even in a plan from before there were marks for it."""
    identities = (it.identity.keys() for it in plan.executors.values())
    return any({"addresses", "output"} <= it and "sealed" not in it for it in identities)
