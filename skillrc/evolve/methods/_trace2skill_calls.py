"""What Trace2Skill asks the refiner, and the forms of the replies."""

from typing import Annotated

from pydantic import AfterValidator, BaseModel, Field

from skillrc.evolve.methods._patching import GOOD_ADVICE, Text
from skillrc.evolve.methods._trace2skill_edits import FileEdit

_LESSONS = f"""
Then draw up to three lessons for the skill, each an instruction that stands on its own. Draw none
if there is nothing general to learn.
{GOOD_ADVICE}"""
ANALYSE_SUCCESS = f"""
An agent that had this skill solved a task. Give the shortest path to its solution: the steps that
mattered, without detours and dead ends.
{_LESSONS}"""
_DIAGNOSIS = """
An agent that had this skill fell short on a task. Find the causes: the decisions that lost it the
score, and what it should have known or checked there. Rest each on the record, and say if the skill
misled it. The agent does not see the feedback while it works, so no lesson may depend on that.
"""
DIAGNOSE = f"{_DIAGNOSIS}{_LESSONS}"
DIAGNOSE_AND_REPAIR = f"""{_DIAGNOSIS}
Prove your diagnosis: write the replies that the agent should have given, changing only what your
causes call for. They are played from the task's start, one a turn, so give all of them, in the
form of the agent's own but without the >. A task of one turn takes one reply, the whole answer.
Your report counts only if they score higher than the agent did. If they do not, you will see what
happened as a "repair", and may revise both report and replies, so a try can also serve to explore.
To give up, give no replies.
{_LESSONS}"""
_EDITING = f"""{GOOD_ADVICE}
The skill is a folder. The section "skill" shows SKILL.md, which may be empty so far, and then each
side file. The operations are:
- insert_before, insert_after: content goes above or below the line that holds the anchor.
- replace: content takes the anchor's place. Empty content deletes it.
- append: content goes at the end of the section, or of the file if no section is named.
- add_section: a new section, with the heading in "section" and its text in "content".
- delete_section, create_file, delete_file.
Keep what most tasks need in SKILL.md, and that short. Detail for rare cases may go in a Markdown
file such as references/topic.md. A new file needs an edit that links to it from SKILL.md and says
when to read it; a file without a link is dropped, and so is an edit with a link to no file.
"""
PATCH = f"""
Turn the lessons of an analyst's report into the smallest patch that teaches them. Put each where it
belongs, and mend advice that was wrong rather than adding its opposite. Give no edits if the skill
teaches the lessons already.
{_EDITING}"""
MERGE = f"""
These patches were written against the same skill, each without sight of the others. Merge them into
one. Say each point once, in its best and most general wording: a point that many patches make is
likely to matter on new tasks. Where they conflict, keep the better grounded one, or say when each
holds. Keep a lesson that only one patch has. No two edits may touch the same text, and a new file
and its link stay or go together.
{_EDITING}"""
CORRECT_ANCHOR = """
An edit names a section or an anchor that its file does not have in just that form. Find the place
that was meant, and copy its heading and its text exactly from the file. Leave the section empty for
the whole file. If the edit means nothing that is there, set found to false.
"""
FIX_FORMAT = f"""
A patch left this skill with the problem that is shown. Give the edits that remove the problem, and
lose as little as you can. If the skill is too long, join what repeats and cut what is narrowest;
side files count towards a limit on tokens. To rename a file, delete it, create it under a plain
name such as references/topic.md, and mend its link.
{_EDITING}"""

_Lessons = Annotated[list[str], AfterValidator(lambda lessons: lessons[:3])]


class TraceSuccess(BaseModel):
    solution_path: list[str] = Field(default_factory=list)
    lessons: _Lessons


class TraceDiagnosis(BaseModel):
    causes: list[str] = Field(default_factory=list)
    lessons: _Lessons


class TraceRepair(TraceDiagnosis):
    replies: list[str]


class TracePatch(BaseModel):
    reasoning: Text = ""
    changelog: list[str] = Field(default_factory=list)
    edits: list[FileEdit]


class TraceMerge(TracePatch):
    pass


class TraceFormatFix(TracePatch):
    pass


class TraceAnchor(BaseModel):
    found: bool = True
    section: Text = ""
    anchor: Text = ""
