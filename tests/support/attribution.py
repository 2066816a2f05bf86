"""Attributions with the simulated executor, on a table of tasks, run in this process."""

import json

from skillrc.attribution.design import design_of_the_test
from skillrc.attribution.results import analyze_attribution, store_pruned
from tests.support.studies import design_of, prepare_launch, run_job

RULES = [
    "Read the whole question before you answer it.",
    "Count the carries twice in a long sum.",
    "Round every number to the nearest ten first.",
    "Keep your desk tidy while you work.",
    "Drink some water between two questions.",
]


def planted(effects):
    return f"executor.item_effects={json.dumps([*effects.items()])}"


class Attributions:
    def __init__(self, folder):
        self.skill, self.tasks = folder / "sums" / "SKILL.md", folder / "tasks.csv"
        self.skill.parent.mkdir()
        head = "---\nname: sums\ndescription: For sums.\n---\n\n"
        self.skill.write_text(head + "".join(f"- {rule}\n" for rule in RULES))
        rows = (f"What is {n} + {n}?,{2 * n}\n" for n in range(300))
        self.tasks.write_text("question,answer\n" + "".join(rows))
        self.path = folder / "outputs" / "sums"
        self.arguments = [
            *("experiment=attribute", "env=tasks", f"env.path={self.tasks}", f"skill={self.skill}"),
            *(f"output_dir={self.path.parent}", "study=sums", "wandb.mode=disabled"),
            *("executor=simulated", "executor.content_effect=0", "executor.context_effect=0"),
            planted({RULES[1]: 0.45, RULES[2]: -0.45}),
            "attribute.episodes=400",
        ]

    def command(self, *arguments):
        return list({a.partition("=")[0]: a for a in [*self.arguments, *arguments]}.values())

    def design(self, *arguments):
        return design_of(*self.command(*arguments))

    def plan(self, *arguments):
        design = self.design(*arguments)
        with prepare_launch(design, print) as number:
            return design.folder.launch(number).plan

    def play(self, *arguments, test=True):
        design = self.design(*arguments)
        self._play(design)
        if test and (of_the_test := design_of_the_test(design)):
            self._play(of_the_test)
        return analyze_attribution(design.folder)

    def _play(self, design):
        with prepare_launch(design, print) as number:
            for job in range(len(design.folder.launch(number).jobs)):
                run_job(design.folder, number, job)
        if design.attribution:
            items = analyze_attribution(design.folder).results["items"]
            store_pruned(
                design.folder, design.cells[0].skill, design.study_files(design.cells[0]), items
            )
