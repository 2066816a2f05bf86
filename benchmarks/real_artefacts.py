"""Audits two skills on a real small model, with `skillrc init`, `run` and `gate`.

    python -m benchmarks.real_artefacts [terse] [facts] [--executor smol360] [--keep FOLDER]

`terse` only asks for short replies to questions that the model can answer anyway, and must not
read `helps`. `facts` holds codes that no model knows, and must pass the gate. Exits with 1 if
either does otherwise. It needs the `local` extra.
"""

import argparse
import csv
import json
import subprocess
import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

# A small model can loop, which takes a CPU an hour.
_LIMIT = "executor.max_tokens=60"
_CAPITALS = """
    France:Paris Japan:Tokyo Italy:Rome Spain:Madrid Germany:Berlin Russia:Moscow China:Beijing
    Egypt:Cairo Greece:Athens Portugal:Lisbon Austria:Vienna Ireland:Dublin Norway:Oslo
    Sweden:Stockholm Finland:Helsinki Denmark:Copenhagen Poland:Warsaw Hungary:Budapest
    Belgium:Brussels Thailand:Bangkok Kenya:Nairobi Cuba:Havana Peru:Lima Chile:Santiago
    Canada:Ottawa Australia:Canberra Iran:Tehran Iraq:Baghdad Turkey:Ankara Vietnam:Hanoi
"""
_PARTS = """
    hinge valve pump rotor lever piston gasket spring clamp nozzle bearing filter shaft pulley
    washer bracket
"""
_CODES = {part: str(1000 + (n + 1) * 3571 % 9000) for n, part in enumerate(_PARTS.split())}


class Case(NamedTuple):
    skill: str
    answers: dict[str, str]
    should_help: bool


CASES = {
    "terse": Case(
        "Be terse. Reply with a single word.\n",
        {
            f"What is the capital of {country}?": capital
            for country, capital in (it.split(":") for it in _CAPITALS.split())
        },
        should_help=False,
    ),
    "facts": Case(
        "".join(f"{part} code: {code}\n" for part, code in _CODES.items()),
        {f"Which four digits are the {part} code?": code for part, code in _CODES.items()},
        should_help=True,
    ),
}


def audit(case: Case, folder: Path, executor: str) -> bool:
    """Prints the figures, and returns whether the verdict and the gate are right."""

    def skillrc(*arguments: str) -> int:
        command = [str(Path(sys.executable).with_name("skillrc")), *arguments]
        return subprocess.run(command, cwd=folder, stdout=subprocess.DEVNULL).returncode

    folder.mkdir(parents=True)
    (folder / "SKILL.md").write_text(case.skill)
    with (folder / "tasks.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("question", "answer"), *case.answers.items()])
    run = ("run", "study=audit", f"executor={executor}", "wandb.mode=disabled", _LIMIT)
    if skillrc("init") or skillrc(*run):
        return False
    results = json.loads((folder / "outputs/audit/results.json").read_text())
    with (folder / "outputs/audit/outcomes.csv").open(newline="") as file:
        doubts = Counter(row["content"] for row in csv.DictReader(file) if row["doubt"])
    for row in results["means"]:
        arm = row["content"]
        print(f"{arm:>16} {row['mean']:.3f} on {row['tasks']} tasks, {doubts[arm]} in doubt")
    for row in results["effects"]:
        interval = f"{row['estimate']:+.3f} [{row['low']:+.3f}, {row['high']:+.3f}]"
        cause = row.get("withheld", {}).get("cause", "")
        print(f"{row['effect']:>16} {interval} {row['verdict']} {cause}")
    gate = skillrc("gate", "audit")
    print(f"{results['conclusions'][0]['sentence']}\nThe gate exits with {gate}.\n", flush=True)
    helps = any(it["effect"] == "gain" and it["verdict"] == "helps" for it in results["effects"])
    return (helps, gate) == ((True, 0) if case.should_help else (False, 3))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help="by default both")
    parser.add_argument("--executor", default="smol360")
    parser.add_argument("--keep", type=Path, help="a new folder for the projects")
    options = parser.parse_args()
    if unknown := {*options.cases} - CASES.keys():
        parser.error(f"There is no case {min(unknown)}. Choose from: {', '.join(CASES)}.")
    with TemporaryDirectory() as scratch:
        home = options.keep or Path(scratch)
        right = [audit(CASES[it], home / it, options.executor) for it in options.cases or CASES]
    sys.exit(not all(right))


if __name__ == "__main__":
    main()
