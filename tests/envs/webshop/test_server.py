"""The client, against a stand-in with the official routes. benchmarks/ has the official app."""

import base64
import threading
from ast import literal_eval
from contextlib import suppress
from html import escape
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import pytest

from skillrc.base.errors import InputError
from skillrc.envs.webshop import server as _server
from skillrc.envs.webshop.environment import WebShop
from tests.support.server import completion
from tests.support.studies import GPT, write_skill


def buttons(*names):
    return "".join(f'<button class="btn x"><i></i>{escape(name)}</button>\n' for name in names)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        shop, parts = self.server, unquote(self.path).split("/")[1:]
        route, session, *rest = parts if len(parts) > 1 else ["start", *parts]
        shop.logins.add(self.headers["Authorization"])
        if route in shop.broken or int(session.removeprefix("fixed_")) >= shop.goals:
            return self.send_error(500)
        goal = f"cap {session}, and price lower than {shop.cap}.00 dollars"
        body = f"<h4>Instruction:<br>{goal}</h4>\n  <!-- unseen -->\n"
        if route == "start":
            body += buttons("Search")
        elif route == "search_results":
            shop.searches.append(literal_eval(rest[0]))
            body += buttons("Back to Search") + '<a class="product-link">B1</a><h4>A &amp; B</h4>'
        elif route == "item_page":
            body += buttons("Buy Now")
            for colour in ("red", "blue"):
                body += f'<input type="radio" name="a/b" value="{colour}"><label>{colour}</label>'
        else:
            score = 1.0 if literal_eval(rest[1]) == {"a/b": "red"} else 0.5
            body = f"<h4>instuction text<pre>{goal}</pre></h4><pre>the answer</pre>"
            body += f"<h3>Your score (min 0.0, max 1.0)<pre>{score}</pre></h3>"
        page = f"<html><head><title>T</title></head>\n<body>{body}<script>x</script></body></html>"
        self.send_response(200)
        self.end_headers()
        return self.wfile.write((shop.instead or page).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def shop(monkeypatch):
    monkeypatch.setattr(_server, "_PAUSES", (0,))
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as shop:
        vars(shop).update(goals=4, cap=20, broken=(), instead="", searches=[], logins=set())
        shop.url = f"http://127.0.0.1:{shop.server_port}"
        threading.Thread(target=shop.serve_forever, args=(0.005,), daemon=True).start()
        yield shop
        shop.shutdown()


def at_the_product(env, task):
    game = env.open(task)
    game.reset()
    game.step("search[cap]")
    game.step("click[b1]")
    return game


def test_pages_are_text_and_any_search_arrives_as_typed(shop):
    env = WebShop(url=shop.url)
    assert [task.id for task in env.tasks()] == [f"session-{number}" for number in range(4)]
    game = env.open(env.tasks()[1])
    goal = "Instruction: [SEP] cap fixed_1, and price lower than 20.00 dollars"
    assert game.reset().observation == f"{goal} [SEP] Search"
    step = game.step("search[1/2\" Men's ?#% \\ caf\u00e9]")
    assert step.observation == f"{goal} [SEP] Back to Search [SEP] B1 [SEP] A & B"
    assert step.admissible == ["click[back to search]", "click[b1]"]
    game.step("search[<r>]")
    assert shop.searches == [['1/2"', "men's", "?#%", "\\", "caf\u00e9"], ["", "<r>"]]


def test_arms_that_share_a_session_share_no_state(shop):
    env = WebShop(url=shop.url, sessions=0)
    first, second = (at_the_product(env, env.tasks()[0]) for _ in range(2))
    first.step("click[red]")
    last = [game.step("click[buy now]") for game in (second, first)]
    assert [step.score for step in last] == [0.5, 1]
    assert "the answer" not in last[0].observation


def test_a_login_reaches_the_shop_past_any_proxy(shop, dead_url, monkeypatch):
    monkeypatch.setenv("http_proxy", dead_url)
    monkeypatch.setenv("no_proxy", "")
    assert WebShop(url=shop.url.replace("//", "//me:open%40sesame@"), sessions=0).tasks()
    assert shop.logins == {f"Basic {base64.b64encode(b'me:open@sesame').decode()}"}


def test_a_server_that_drew_new_goals_is_not_scored(shop):
    env = WebShop(url=shop.url, sessions=0)
    game = at_the_product(env, env.tasks()[0])
    shop.cap = 30
    for action in ("click[red]", "click[buy now]"):
        with pytest.raises(InputError, match="another goal for session-0"):
            game.step(action)


def test_an_unfit_server_is_named_before_any_call(shop, dead_url):
    for url, message in [(dead_url, "does not answer"), ("127.0.0.1:3000", "not valid")]:
        with pytest.raises(InputError, match=message):
            WebShop(url=url).tasks()
    env, shop.broken = WebShop(url=shop.url), ["search_results"]
    with pytest.raises(InputError, match="HTTP 500"):
        env.check(env.tasks())
    for shop.instead, message in [("<html></html>", "not with WebShop's"), ("{}", "no whole")]:
        with pytest.raises(InputError, match=message):
            WebShop(url=shop.url).tasks()


@pytest.mark.slow
def test_an_outage_is_unfinished_then_resumed_and_no_password_is_kept(
    shop, studies, server, tmp_path
):
    def shopper(body):
        page = body["messages"][-1]["content"]
        link = next((it for it in ("click[buy now]", "click[b1]") if it in page), "search[cap]")
        return completion(link)

    server.intercept = shopper
    skill = write_skill(tmp_path / "skill.jsonl", ["Choose every option before you buy."])
    url = shop.url.replace("//", "//me:open-sesame@")
    command = [*GPT, "env=webshop", "env._target_=skillrc.envs.webshop.environment.WebShop"]
    command += ["env.data=null", f"env.url={url}", "env.sessions=0-1", f"skill={skill}"]
    command += ["content=true", "demo_pair=01", "concurrency=1"]
    shop.broken = ["done"]
    with suppress(InputError):  # there is nothing to analyse yet
        studies.play(*command)
    assert shop.searches.count(["cap"]) > 0
    shop.broken = []
    means = studies.play(*command).results["means"]
    assert [(it["mean"], it["episodes"]) for it in means] == [(0.5, 2)]
    assert shop.logins == {f"Basic {base64.b64encode(b'me:open-sesame').decode()}"}
    files = [path for path in studies.output_dir.rglob("*") if path.is_file()]
    assert not [path for path in files if b"open-sesame" in path.read_bytes()]
