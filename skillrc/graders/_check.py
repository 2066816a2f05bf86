"""One task's check: its command, and the files that go with it."""

import os
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from skillrc.graders._command_line import LATE, confirm_no_column_is_code, filled, is_script
from skillrc.graders._files import beside_tasks
from skillrc.graders._protocol import GraderError, Problem

_MOST_ARGUMENT_BYTES = 131_000
_UNFILLED = {name: f"{{{name}}}" for name in LATE}


@dataclass(frozen=True)
class Check:
    """`ValueError`, from any part of it, says why it cannot be run."""

    problem: Problem
    words: list[str]
    hidden_at: str | None

    def portable_arguments(self) -> list[str]:
        return [filled(it, self.problem, _UNFILLED) for it in self.words]

    def hidden(self) -> Path | None:
        if not self.hidden_at:
            return None
        name = filled(self.hidden_at, self.problem, {"home": self.problem.home.absolute()})
        if not name:
            return None
        if not (found := beside_tasks(name, self.problem, or_here=True)):
            raise ValueError(f"env.grading.hidden names {name}, which does not exist")
        folder = self.problem.folder
        if folder and found.resolve().is_relative_to(folder.resolve()):
            raise ValueError(f"{name} is in the task's folder, which the agent sees. Move it out")
        return found

    def named_files(self) -> dict[int, Path]:
        """The user's files outside the workspace, by their place in the command."""
        paths = {**_UNFILLED, "home": self.problem.home.absolute()}
        words = [filled(it, self.problem, paths) for it in self.words]
        found = {}
        for place, word in enumerate(words):
            script = is_script(words, place)
            if (place or script) and not self._comes_with_workspace(word):
                file = beside_tasks(word, self.problem, or_here=script)
                if file and file.is_file():
                    found[place] = file
        return found

    def confirm(self) -> None:
        confirm_no_column_is_code(self.words, self.problem)
        words, named = self.portable_arguments(), self.named_files()
        self.hidden()
        if any(
            "\0" in it or len(it.encode(errors="replace")) > _MOST_ARGUMENT_BYTES for it in words
        ):
            raise ValueError("an argument is too long, or has a NUL. Pass a file's name instead")
        for place, word in enumerate(words):
            lies_ready = place in named or self._comes_with_workspace(word)
            may_be_made = word.startswith(("{workspace}", "{reply_file}"))
            if is_script(words, place) and not lies_ready and not may_be_made:
                raise ValueError(
                    f"{word} is not beside the task file. If the agent is to write it, name it "
                    f"{{workspace}}/{Path(word).name}"
                )
        if 0 in named and not os.access(named[0], os.X_OK):
            raise ValueError(f"{words[0]} is not executable. Put python or sh before it")
        if not is_script(words, 0) and not shutil.which(words[0]):
            raise ValueError(f"there is no program {words[0]} on the PATH. Install it")

    def arguments(self, paths: Mapping[str, Path]) -> list[str]:
        words = [filled(it, self.problem, paths) for it in self.words]
        arguments = list(words)
        for place, file in self.named_files().items():
            word = words[place]
            twin = paths["workspace"] / word
            if twin != file and twin.exists() and not is_script(words, place):
                raise GraderError(
                    f"The check of {self.problem.id} names {word}, which is both beside the task "
                    f"file and in the workspace. Write {{home}}/{word} or {{workspace}}/{word}."
                )
            arguments[place] = str(file)
        if is_script(words, 0) and "/" not in arguments[0]:
            arguments[0] = f"./{arguments[0]}"
        return arguments

    def _comes_with_workspace(self, word: str) -> bool:
        hidden = self.hidden()
        if hidden and hidden.is_file() and Path(word) == Path(hidden.name):
            return True
        folders = filter(None, (self.problem.folder, hidden))
        return not word.startswith("/") and any(os.path.isfile(it / word) for it in folders)  # noqa: PTH113
