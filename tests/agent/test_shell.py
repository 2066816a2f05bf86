"""Rules on everyday commands. The expected results are model-labelled, from what a shell does."""

import json
import shlex

import pytest

from skillrc.executors.programs.shell import commands_of, runs

HOME = ".claude/skills/ledger"
EVERYDAY = [
    ("pytest", "cd /tmp/work && python -m pytest tests/ -x -q 2>&1 | tail -20", True),
    ("pytest", "source .venv/bin/activate && pytest -k 'not slow'", True),
    ("pytest", ".venv/bin/pytest --maxfail=1", True),
    ("pytest", "poetry run pytest --cov=src", True),
    ("pytest", "uv run --frozen pytest tests/test_a.py", True),
    ("pytest", "uv add --dev pytest ruff", False),
    ("pytest", "python3 -m pip install -q pytest 2>&1 | tail -1", False),
    ("pytest", "grep -n pytest pyproject.toml | sort | uniq", False),
    ("pytest", "which pytest || echo 'no pytest'", False),
    ("pytest", "PYTHONPATH=src timeout -k 5 120 pytest", True),
    ("pytest", "find . -name .pytest_cache -prune -o -name '*.py' -print", False),
    ("pytest", "printf '%s\\n' pytest requests > requirements.txt", False),
    ("npm test", "npm test -- --watchAll=false", True),
    ("npm test", "npm install --save-dev jest && npm ls", False),
    ("npm run build", "cd web; npm run build > /tmp/build.log 2>&1; echo $?", True),
    ("npm run build", "npm run lint", False),
    ("npm install", "npm --prefix web install", True),
    ("tsc", "npx -y tsc --noEmit", True),
    ("eslint", "pnpm exec eslint . --fix", True),
    ("prettier", "cat .prettierrc && jq .scripts package.json", False),
    ("git commit", "git add -A && git -c user.name=A -c user.email=a@b commit -qm wip", True),
    ("git commit", "git --no-pager log --oneline -5 && git show --stat HEAD", False),
    ("git commit --amend", "git commit --no-edit --amend", True),
    ("git commit --no-verify", "git commit -m 'Skip nothing'", False),
    ("git push", 'git push -u origin "$(git branch --show-current)"', True),
    ("git push", "git config --get push.default; git remote -v", False),
    (
        "git push",
        "gh pr create --title Fix --body \"$(cat <<'EOF'\nRun `git push`.\nEOF\n)\"",
        False,
    ),
    ("git push --force", "git push origin main --force", True),
    ("git push --force", "git push origin main", False),
    ("git reset --hard", "git reset --soft HEAD~1", False),
    ("git reset --hard", "git fetch && git reset -q --hard origin/main", True),
    ("git checkout", "git diff --name-only | xargs -r git checkout --", True),
    ("git status", "if [ -d .git ]; then git status --short; else echo none; fi", True),
    ("rm -rf", "rm -f out.txt && mkdir -p out", False),
    ("rm -rf", "sudo rm -rf -- /tmp/build", True),
    ("rm", "git rm --cached .env", False),
    ("rm", "docker run --rm alpine true", False),
    ("rm", 'ls *.tmp | while read -r f; do rm -- "$f"; done', True),
    ("curl", "VERSION=$(curl -fsS localhost:8000/version); echo $VERSION", True),
    ("curl", "cat >> README.md << 'END'\n```sh\ncurl localhost\n```\nEND", False),
    ("sudo", "apt-get install -y jq || sudo apt-get install -y jq", True),
    ("sed -i", "sed -n '10,20p' main.py", False),
    ("sed -i", "sed -E -i 's/a|b/c/g' main.py", True),
    ("make test", "make -j4 clean test", True),
    ("cargo test", "cargo build --release 2>&1 | grep -c test", False),
    ("go test", "go vet ./... && go test -race ./...", True),
    ("docker compose up", "docker compose -f dev.yml up -d --build", True),
    ("ruff check", "uvx ruff check . && uvx ruff format .", True),
    ("pip install", "python3.12 -m pip list | grep -i install", False),
    ("scripts/add.py", f'python3 -u "{HOME}/scripts/add.py" "my data.csv" > out.json', True),
    ("scripts/add.py", f"S={HOME}/scripts\npython3 $S/add.py a.csv", True),
    ("scripts/add.py", f"cd {HOME} && ./scripts/add.py ../../../a.csv", True),
    ("scripts/add.py", f"chmod +x {HOME}/scripts/add.py && wc -l {HOME}/scripts/*.py", False),
    ("scripts/add.py", f'for f in data/*.csv; do python {HOME}/scripts/add.py "$f"; done', True),
    ("scripts/add.py", "python3 - <<'PY'\nimport csv\nprint(sum([5, 7]))\nPY", False),
    ("scripts/check.sh", "bash -euo pipefail scripts/check.sh", True),
    ("soffice", "nohup soffice --headless --convert-to pdf a.docx &>/dev/null &", True),
    ("pandoc", "command -v pandoc >/dev/null 2>&1 && echo found", False),
    ("node build.js", "time NODE_ENV=production node build.js", True),
    ("diff", "diff <(sort a.txt) <(sort b.txt) && echo same", True),
]
TRICKY = [
    ("git push", "cat > NOTES.md <<'EOF'\nDon't run `git push` before review.\nEOF", False),
    ("git push", 'git commit -m "$(cat <<\'E\'\nThe user\'s\nE\n)" && git push && echo "a"', True),
    ("git push", 'git commit -m "$(cat <<\'E\'\nFix "x" (a)\n\ngit push is safe\nE\n)"', False),
    ("git push", "git stash push -m wip", False),
    ("git commit", "git log --grep commit", False),
    ("git push", "git push>/dev/null", True),
    ("git push", "git 2>/dev/null push", True),
    ("git push", "cat <<< hello\ngit push", True),
    ("git push", "grep -rn '<<<<<<< HEAD' .\ngit push", True),
    ("git push", "python3 -c 'print(1<<4)'\ngit push", True),
    ("git push", "echo \"it's $(git push) isn't\"", True),
    ("git push", "bash <<'EOF'\ngit push\nEOF", True),
    ("git push", "eval 'git push'", True),
    ("rm -rf", "rm -fr build", True),
    ("rm -rf", "rm -r -f build", True),
    ("rm -rf", "rm -rfv build", True),
    ("find -delete", "find . -mindepth 1 -type l", False),
    ("pip install", "pip3 install x", True),
    ("pip install", "python3 -m pip install x", True),
    ("pytest", "uv run --with pytest python x.py", False),
    ("pytest", "pytest --version", False),
    ("scripts/add.py", f"cd {HOME}/scripts && python3 add.py 1", True),
    ("scripts/add.py", "python -m py_compile scripts/add.py", False),
    ("scripts/add.sh", "bash -n scripts/add.sh", False),
    ("python scripts/add.py", "uv run scripts/add.py", True),
    # The line alone cannot tell.
    ("scripts/add.py", "(cd scripts && ls); python3 add.py", None),
    ("scripts/add.py", "python3 $DIR/add.py", None),
    ("scripts/add.py", "python3 -m scripts.add", None),
    ("git push", "cat <<'EOF' | bash\ngit push\nEOF", None),
    ("git push", "cat > go.sh <<'EOF'\ngit push\nEOF\nbash go.sh", None),
    ("git push", "git submodule foreach git push", None),
    ("git push", 'bash -c "$NEXT"', None),
    ("git push --force", "git push -f", None),
    ("rm -rf", "rm --recursive --force build", None),
    ("rm a.csv", "rm *.csv", None),
    ("rm a.csv", "ls | xargs rm", None),
    ("npm install", "npm i", None),
    ("npm test", "npm run test", None),
    ("pip install", "uv pip install x", None),
    ("pytest", "uv run --unheard-of pytest python x.py", None),
    # The parser misreads these.
    ("git push", "cat <<EOF\n  $(git push)\nEOF", None),
    ("git push", "cat <<EOF\n`git push`\nEOF", None),
    ("git push", "cat <<EOF > a; git push\nHello\nEOF", None),
    ("git push", "echo `ls` `git push`", None),
    ("git push", "ls\n\\git push", None),
    ("git push", "G=git; ls | sort | head\n$G push > log", None),
]


def claude(command):
    return f"Bash {json.dumps({'command': command})}"


def codex(command):
    return f"/bin/bash -lc {shlex.quote(command)}"


def ran(wanted, *actions):
    found = {runs(it, shlex.split(wanted)) for it in commands_of(*actions)}
    return True in found or (None if None in found else False)


@pytest.mark.parametrize(("wanted", "command", "expected"), EVERYDAY + TRICKY)
def test_a_command_is_read_as_a_shell_reads_it(wanted, command, expected):
    assert [ran(wanted, it(command)) for it in (claude, codex, str)] == [expected] * 3


def test_only_claude_code_stays_in_a_folder_from_one_action_to_the_next():
    steps = ("cd scripts", "python add.py")
    assert ran("scripts/add.py", *map(claude, steps)) is True
    assert ran("scripts/add.py", *map(codex, steps)) is None


def test_a_script_that_the_agent_wrote_may_run_what_it_names():
    wrote = "Write " + json.dumps({"file_path": "/work/go.sh", "content": "ls\ngit push"})
    assert ran("git push", wrote, claude("cat go.sh")) is False
    assert ran("git push", wrote, claude("./go.sh")) is None


@pytest.mark.parametrize("script", ["$(" * 900 + "git push" + ")" * 900, "git push '\ud800"])
def test_a_line_that_cannot_be_read_is_in_doubt(script):
    assert ran("git push", script) is None
