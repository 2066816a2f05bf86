import csv
import hashlib
import io
import json
import os
import re
import shutil
import tarfile
import threading
import zipfile
from collections import Counter
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from skillrc import InputError
from skillrc.envs.alfworld.environment import Alfworld
from skillrc.simulation.executor import Simulated
from tests.support.server import Server
from tests.support.studies import run
from tests.support.toy_games import game, write_game, write_games


def environment(**settings):
    return Alfworld(**{"download_url": "", **settings})


@contextmanager
def serving(archive):
    """Yields the archive's URL and checksum."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(404 if self.path.startswith("/gone") else 200)
            self.send_header("Content-Length", len(archive))
            self.end_headers()
            bodies = {"/cut": archive[:500], "/junk": b"?" * len(archive)}
            self.wfile.write(bodies.get(self.path, archive))

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", hashlib.sha256(archive).hexdigest()
        server.shutdown()


@pytest.fixture
def release(toy_data, tmp_path):
    with serving(Path(shutil.make_archive(tmp_path / "games", "zip", toy_data)).read_bytes()) as it:
        yield it


@pytest.mark.slow
def test_the_headline_command_from_an_empty_home_to_a_report(real_data, real_tokenizers, tmp_path):
    # The released zip has game files alone, as json_2.1.1/SPLIT/GOAL/TRIAL/game.tw-pddl.
    with (
        tarfile.open(real_data / "alfworld/games_2.1.2_unseen.tar.xz") as games,
        zipfile.ZipFile(archive := io.BytesIO(), "w") as files,
    ):
        for member in games:
            if member.name.endswith("game.tw-pddl"):
                files.writestr(member.name, games.extractfile(member).read())
    player = Simulated(base_rate=1, context_effect=0, content_effect=0)
    with (
        serving(archive.getvalue()) as (url, sha256),
        Server(player) as gpt,
        Server(player) as qwen,
    ):
        os.environ.update(
            HOME=str(tmp_path),
            OPENAI_BASE_URL=gpt.url,
            OPENAI_API_KEY="sk-test-0123456789",
            VLLM_BASE_URL=qwen.url,
        )
        done = run(
            *("launch.py", "-m", "executor=gpt,qwen", "content=none,true,placebo"),
            *(f"env.download_url={url}/json_2.1.2_tw-pddl.zip", f"env.download_sha256={sha256}"),
            f"executors.qwen.tokenizer={real_tokenizers['qwen']}",
            *("demo_pair=01", f"output_dir={tmp_path}", "study=fresh"),
        )
    assert done.returncode == 0, done.stdout + done.stderr
    results = json.loads((tmp_path / "fresh/results.json").read_text())
    assert (results["tasks"], results["complete"]) == (134, True)
    # A game that went to the official engine would be reported as a note on the suite.
    assert "suite" not in {warning["kind"] for warning in results["warnings"]}
    with (tmp_path / "fresh/outcomes.csv").open() as file:
        played = Counter((row["executor"], row["end"]) for row in csv.DictReader(file))
    assert played == {("gpt", "won"): 3 * 134, ("qwen", "won"): 3 * 134}
    assert (tmp_path / "fresh/report.html").is_file()
    systems = {system for server in (gpt, qwen) for system, _ in server.calls}
    assert any("\n> move " in it for it in systems)
    assert not any(re.search(r"in/on|arrive at loc", it) for it in systems)


def test_missing_games_are_downloaded_to_the_official_cache(release, toy_data, tmp_path, capsys):
    os.environ["HOME"] = str(tmp_path)
    tasks = environment(download_url=release[0], download_sha256=release[1]).tasks()
    assert tasks == environment(data=toy_data).tasks()
    assert [path.name for path in (tmp_path / ".cache/alfworld").iterdir()] == ["json_2.1.1"]
    assert "100%" in capsys.readouterr().err
    assert environment(download_url=f"{release[0]}/gone").tasks() == tasks


@pytest.mark.parametrize(
    ("route", "sha256", "cause"),
    [
        ("cut", None, "Incomplete"),
        ("junk", None, "zip"),
        ("gone", None, "404"),
        ("", "0", "SHA"),
    ],
)
def test_a_failed_download_leaves_nothing_behind(release, tmp_path, route, sha256, cause):
    (data := tmp_path / "data").mkdir()
    with pytest.raises(InputError, match=cause):
        environment(data=data, download_url=f"{release[0]}/{route}", download_sha256=sha256).tasks()
    assert list(data.iterdir()) == []


def test_without_a_network_the_ways_on_are_named(dead_url, tmp_path):
    with pytest.raises(InputError, match=r"refused.* env\.data .* skillrc init"):
        environment(data=tmp_path, download_url=dead_url).tasks()


def test_a_failed_download_shows_no_secret_of_its_url(release, dead_url, tmp_path, capfd):
    (data := tmp_path / "data").mkdir()
    for server in (release[0], dead_url):
        url = f"{server.replace('//', '//me:open-sesame@')}/gone?sig=open-barley"
        with pytest.raises(InputError, match="failed") as caught:
            environment(data=data, download_url=url).tasks()
        shown = f"{caught.value}{capfd.readouterr()}"
        assert "sesame" not in shown
        assert "barley" not in shown


def test_games_join_the_folders_of_alfworlds_other_archives(release, toy_data, tmp_path):
    os.environ["HOME"] = str(tmp_path)
    expected = environment(data=toy_data).tasks()
    theirs = (tmp_path / ".cache/alfworld" / expected[0].id).with_name("traj_data.json")
    theirs.parent.mkdir(parents=True)
    theirs.write_text("{}")
    assert environment(download_url=release[0]).tasks() == expected
    assert theirs.read_text() == "{}"


def test_half_a_download_does_not_pass_for_the_games(release, toy_data, tmp_path, monkeypatch):
    (data := tmp_path / "data").mkdir()
    replace = Path.replace

    def stop_at_the_second(source, target):
        if any(data.glob("json_2.1.1/*/*/*/*")):
            raise KeyboardInterrupt
        replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", stop_at_the_second)
        with pytest.raises(KeyboardInterrupt):
            environment(data=data, download_url=release[0]).tasks()
    tasks = environment(data=data, download_url=release[0]).tasks()
    assert tasks == environment(data=toy_data).tasks()


def test_a_named_folder_must_exist(tmp_path):
    os.environ["ALFWORLD_DATA"] = str(tmp_path / "typo")
    with pytest.raises(InputError, match=r"ALFWORLD_DATA=.*typo is not a folder"):
        environment().tasks()
    assert not (tmp_path / "typo").exists()


def test_the_games_folder_itself_may_be_named(toy_data):
    assert environment(data=toy_data / "json_2.1.1").tasks() == environment(data=toy_data).tasks()


def test_games_that_the_official_loader_skips_are_skipped(tmp_path):
    kept = write_game(tmp_path, "look_at_obj_in_light-1", game())
    write_game(tmp_path, "pick_and_place_with_movable_recep-1", game())
    write_game(tmp_path, "pick_and_place_simple-AppleSliced-1", game())
    write_game(tmp_path, "pick_and_place_simple-2", {**game(), "solvable": False})
    write_game(tmp_path, "pick_and_place_simple-3", {**game(), "solvable": None})
    (task,) = environment(data=tmp_path).tasks()
    assert (tmp_path / task.id, task.family) == (kept, "examine")


def test_a_task_is_its_path_and_content(tmp_path):
    path = write_game(tmp_path, "pick_and_place_simple-1", game())
    (before,) = environment(data=tmp_path).tasks()
    path.write_text(json.dumps(game(), indent=4), encoding="utf-8-sig")
    assert environment(data=tmp_path).tasks() == [before]
    path.write_text(json.dumps(game(places={"mug": "shelf"})))
    (after,) = environment(data=tmp_path).tasks()
    assert (after.id == before.id, after.content_hash == before.content_hash) == (True, False)
    with pytest.raises(InputError, match="changed after the study was planned"):
        environment(data=tmp_path).open(before)


@pytest.mark.parametrize(("verb", "right"), [("put", "in/on"), ("move", "to")])
def test_demonstrations_parser_and_game_agree_on_the_verb(tmp_path, verb, right):
    env = environment(data=write_games(tmp_path, 1, verb))
    (task,) = env.tasks()
    for typed in ("put mug 1 in", "put mug 1 on", "put mug 1 in/on", "move mug 1 to"):
        assert env.command(task, f"{typed} desk 1") == f"{verb} mug 1 {right} desk 1"
    assert env.command(task, "go to desk 1") == "go to desk 1"
    briefing = env.briefing(task, (0, 1))
    assert f"> {verb} statue 2 {right} dresser 1\nYou {verb} the statue 2 {right} the" in briefing
    assert ("arrive at loc" in briefing) == (verb == "put")


def test_a_missing_demonstration_is_named(toy_data, tmp_path):
    (demos := tmp_path / "demos.json").write_text('{"react_put_0": "mine"}')
    env = environment(data=toy_data, demos=demos)
    task = next(task for task in env.tasks() if task.family == "put")
    assert "Example 1:\nmine" in env.briefing(task, (0,))
    with pytest.raises(InputError, match="has no react_put_1"):
        env.briefing(task, (0, 1))
