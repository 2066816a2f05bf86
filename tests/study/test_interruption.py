"""A scheduler's signal, which reaches a job's checks and tools too."""

from skillrc.engine.recorder import interruption
from tests.support.server import completion
from tests.support.studies import GPT


def test_an_episode_that_ends_after_it_is_graded_on_the_resume(studies, server, tmp_path):
    (tmp_path / "tasks.csv").write_text("question,answer\nOne?,yes\n")
    studies.arguments = [it for it in studies.arguments if not it.startswith("env.")]
    study = (*GPT, "env=tasks", f"env.path={tmp_path}/tasks.csv", "content=none")

    def answer(body):
        if "One?" in str(body):
            interruption.set()
        return completion("yes")

    server.intercept = answer
    try:
        studies.play(*study)
    finally:
        interruption.clear()
    assert not studies.folder.finished_keys()
    studies.play(*study)
    assert [it.score for it in studies.folder.episodes().values()] == [1]
    assert sum("One?" in str(body) for body in server.requests) == 1
