from skillrc.evolve._simulated._reading import Answer, bullets

ANSWERS: dict[str, Answer] = {
    "OneShotSkill": lambda it: {"skill": bullets(it.lessons()) or "Read the task with care."}
}
