"""A small project whose tasks are played by an agent program."""

import json
from pathlib import Path

from skillrc.store.records import Episode
from tests.support.studies import Studies

RULE = "Always write the word done into the file named answer before you stop."
FRONT_MATTER = "---\nname: finish\ndescription: Use it to finish any task.\n---\n\n"
SKILL = (
    f"{FRONT_MATTER}# Finishing\n\n{RULE}\n\nRead notes/more.md, and then run scripts/tidy.sh.\n"
)
MORE = "Keep every other file of the folder exactly as you found it.\n"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


class Project(Studies):
    """In the current folder."""

    def __init__(self, *arguments, tasks=2, prompt="Finish task"):
        self.root = Path.cwd()
        super().__init__(None, self.root / "outputs")
        rows = [{"id": f"t{n}", "prompt": f"{prompt} {n}", "folder": "repo"} for n in range(tasks)]
        write(
            self.root,
            {
                "tasks.jsonl": "\n".join(map(json.dumps, rows)),
                "repo/AGENTS.md": "Be brief.\n",
                "repo/old.txt": "old",
                "finish/SKILL.md": SKILL,
                "finish/notes/more.md": MORE,
                "finish/scripts/tidy.sh": "true\n",
                "finish/evals/answers.json": "{}",
            },
        )
        self.arguments = [
            *self.arguments[2:],
            *("env=tasks", "env.path=tasks.jsonl", "skill=finish", "content=none"),
            *("env.grader=command", "env.grading.command=test -f answer"),
            *("executor=command", "executor.tokenizer=words", "executor.backoff=0", *arguments),
        ]

    def episodes(self):
        return list(self.folder.reader(Episode))
