"""What `executor=gpt` sends to each kind of model, checked by OpenAI's own types."""

import asyncio
from contextlib import suppress
from copy import deepcopy

import pytest
from aiohttp import web

from skillrc import InputError
from skillrc.engine.standalone import probe
from skillrc.executors import ExecutorError, Reply, Request
from skillrc.executors.schemas import schema_of
from skillrc.executors.service import CURRENT_GPT
from skillrc.graders import judge, rubric
from tests.support import openai_api
from tests.support.server import completion, failure
from tests.support.studies import GPT, design_of

TOOL = {"type": "function", "function": {"name": "open", "parameters": {"type": "object"}}}
ASKED = [{"role": "system", "content": "s"}, {"role": "user", "content": "u"}]


def settled(*arguments, tools=False):
    (design,) = design_of(*GPT, *arguments).executors.values()
    return design.adjusted(probe(design.build(), design, tools).adjustments)


def ask(design, request=None):
    async def once():
        executor = design.build()
        try:
            return await executor.complete(request or Request("s", "u"))
        finally:
            await executor.close()

    return asyncio.run(once())


def with_tools(*later):
    return Request("s", "u", chat={"messages": [*ASKED, *later], "tools": [TOOL]})


def test_the_default_model_is_asked_without_reasoning_and_with_a_cache_breakpoint(server):
    ask(settled())
    marked = {"type": "text", "text": "s", "prompt_cache_breakpoint": {"mode": "explicit"}}
    assert server.bodies[1:] == [
        {
            "model": CURRENT_GPT,
            "messages": [{"role": "system", "content": [marked]}, ASKED[1]],
            "temperature": 0,
            "reasoning_effort": "none",
            "max_completion_tokens": 256,
            "prompt_cache_options": {"mode": "explicit"},
        }
    ]


def test_a_schema_is_strict_by_openais_own_rules(server):
    from openai.lib._pydantic import _ensure_strict_json_schema

    for verdict in (judge._Verdict, judge._FinalAnswer, rubric._Verdict):
        ask(settled(), Request("s", "u", schema=schema_of(verdict)))
        sent = server.bodies[-1]["response_format"]["json_schema"]
        strict = deepcopy(sent["schema"])
        assert _ensure_strict_json_schema(strict, path=(), root=strict) == sent["schema"]
        assert (sent["strict"], [*strict["properties"]]) == (True, [*verdict.model_fields])


@pytest.mark.parametrize(
    ("statuses", "had_a_schema"),
    [
        ([400, 400, 200, 200], [True, True, False, False]),
        ([500, 500, 200, 200], [True, True, False, False]),
        ([500, 200, 200], [True, True, True]),
        ([400, 400, 400, 200], [True, True, False, True]),
        ([200, 500], [True, True]),
        ([429, 200], [True, True]),
    ],
)
def test_a_schema_is_dropped_only_where_it_is_the_trouble(server, statuses, had_a_schema):
    async def twice(executor):
        for _ in range(2):
            with suppress(ExecutorError):
                await executor.complete(Request("s", "u", schema={"type": "object"}))
        await executor.close()

    answers = (completion("{}") if it == 200 else failure(it, "No.") for it in statuses)
    server.intercept = lambda body: next(answers)
    asyncio.run(twice(design_of(*GPT).executors["gpt"].build()))
    assert ["response_format" in it for it in server.bodies] == had_a_schema


def test_the_papers_model_is_asked_as_the_paper_asked_it(server):
    design = design_of("experiment=paper", "presentation=bm25").executors["gpt"]
    ask(design)
    sent = {"model": "gpt-4o-mini", "messages": ASKED, "temperature": 0, "max_tokens": 256}
    assert server.bodies == [sent]


def test_once_the_papers_model_is_gone_the_message_says_what_to_type(server):
    gone = "The model `gpt-4o-mini` has been deprecated"
    server.intercept = lambda body: failure(404, gone) if "4o" in body["model"] else None
    paper = ("experiment=paper", "presentation=bm25")
    design = design_of(*paper).executors["gpt"]
    with pytest.raises(InputError, match=f"retired.*executor.model={CURRENT_GPT}"):
        probe(design.build(), design)
    assert ask(design_of(*paper, f"executors.gpt.model={CURRENT_GPT}").executors["gpt"]).text


@pytest.mark.parametrize(
    ("arguments", "tools", "path", "refused"),
    [
        ((), True, "chat/completions", []),
        (("executor.reasoning_effort=high",), False, "chat/completions", ["temperature"]),
        (("executor.reasoning_effort=high",), True, "responses", ["temperature"]),
        (("executor.reasoning_effort=null",), True, "responses", ["temperature"]),
        (("executor.model=gpt-5.5-pro",), False, "responses", ["reasoning_effort", "temperature"]),
        (("executor.model=gpt-4.1",), True, "chat/completions", []),
    ],
)
def test_each_model_is_reached_where_it_answers(server, arguments, tools, path, refused):
    design = settled(*arguments, tools=tools)
    assert ask(design, with_tools() if tools else None).text == "ready"
    assert (server.targets[-1], design.config.get("refuses", [])) == (f"/v1/{path}", refused)


def test_a_model_that_reasons_starts_with_room_for_it(server):
    assert settled("executor.reasoning_effort=low").max_tokens == 4096


def test_an_effort_that_was_asked_for_is_never_dropped(server):
    server.intercept = lambda body: failure(400, "Unsupported value: 'reasoning_effort'")
    with pytest.raises(InputError, match=r"Change executor\.reasoning_effort"):
        settled("executor.reasoning_effort=max")


def test_a_deployment_that_needs_responses_is_found_by_the_probe(server):
    server.intercept = lambda body: failure(400, "This model is only supported in v1/responses.")
    design = settled("executor.model=mine", "executor.reasoning_effort=null")
    assert ask(design) == Reply("ready", 1000, 400, 10, False, "simulated", cache_write_tokens=100)
    with pytest.raises(InputError, match=r"executor\.api=responses"):
        settled("executor.model=mine", "executor.api=chat")


def test_a_tools_result_goes_back_with_the_reasoning_that_called_it(server):
    design = settled("executor.reasoning_effort=low", tools=True)
    thought = {"type": "reasoning", "id": "r", "summary": [], "encrypted_content": "sealed"}
    called = {"type": "function_call", "call_id": "c", "name": "open", "arguments": "{}"}
    server.respond = lambda body: openai_api.response(thought, called)
    calls = ask(design, with_tools()).tool_calls
    said = {"role": "assistant", "content": "", "tool_calls": [*calls]}
    ask(design, with_tools(said, {"role": "tool", "tool_call_id": "c", "content": "It opens."}))
    result = {"type": "function_call_output", "call_id": "c", "output": "It opens."}
    assert server.bodies[-1]["input"][2:] == [thought, called, result]


def test_responses_that_are_cut_or_filtered_or_show_a_picture(server):
    design = settled("executor.api=responses")

    def ending(reason):
        details = {"status": "incomplete", "incomplete_details": {"reason": reason}}
        server.respond = lambda body: openai_api.response(written=256, **details)
        return ask(design, Request("s", "u", images=["data:image/png;base64,AAAA"]))

    assert ending("max_output_tokens").truncated
    with pytest.raises(ExecutorError, match="broke off"):
        ending("content_filter")


def test_claude_behind_a_gateway_gets_a_breakpoint_unless_it_is_refused(server):
    claude = ("executor.model=anthropic/claude-haiku-5.5", "executor.reasoning_effort=null")
    ask(settled(*claude))
    assert server.bodies[-1]["messages"][0]["content"][0]["cache_control"] == {"type": "ephemeral"}
    server.intercept = lambda body: (
        failure(400, "Unknown field: cache_control") if server.bodies[-1] != body else None
    )
    ask(settled(*claude))
    assert server.bodies[-1]["messages"] == ASKED


def test_geminis_signature_is_kept_with_its_call(server):
    extra = {"google": {"thought_signature": "c2lnbmVk"}}
    called = {"id": "c", "type": "function", "function": {"name": "open", "arguments": "{}"}}
    design = settled("executor.model=gemini")
    server.intercept = lambda body: completion(None, tool_calls=[called | {"extra_content": extra}])
    assert ask(design, with_tools()).tool_calls == (called | {"extra_content": extra},)


@pytest.mark.parametrize(
    ("usage", "cost"),
    [
        ({}, (500 * 0.10 + 400 * 0.01 + 100 * 0.125 + 10 * 0.50) / 1e6),
        ({"cost": 0.25}, 0.25),
        ({"cost": 0}, 0),
        ({"cost": 0.01, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.2}}, 0.21),
    ],
)
def test_cache_writes_are_priced_and_a_cost_that_the_server_reports_wins(server, usage, cost):
    design = settled()
    details = {"prompt_tokens_details": {"cached_tokens": 400, "cache_write_tokens": 100}}
    usage = {"prompt_tokens": 1000, "completion_tokens": 10, **details, **usage}
    body = {"choices": [{"message": {"content": "look"}}], "usage": usage}
    server.intercept = lambda request: web.json_response(body)
    assert design.charge(Request("s", "u"), ask(design)) == {"cost": pytest.approx(cost)}


def test_a_very_long_prompt_has_the_tables_higher_rate():
    price = design_of("executor=gpt").executors["gpt"].price
    short, long = (price.of_one_call(Reply("", tokens, 0, 0)) for tokens in (200_000, 400_000))
    assert short == pytest.approx(0.02)
    assert long > 2.5 * short


@pytest.mark.parametrize(
    ("arguments", "rates"),
    [
        ((), (0.10, 0.01, 0.125, 0.50)),
        (("executor.model=gpt-4o-mini-2024-07-18",), (0.15, 0.075, None, 0.60)),
        (("executor.price.input=1", "executor.price.output=2"), (1, None, None, 2)),
        (("executor.price.output=2",), (0.10, 0.01, 0.125, 2)),
        (("executor.model=gpt-4o-mini", "prices.gpt-4o-mini.input=1"), (1, 0.075, None, 0.60)),
        (("executor.model=mine", "+prices.mine={input:1,output:2}"), (1, None, None, 2)),
        (("executor.model=mine",), None),
        (("executor=vllm", "executor.model=gpt-oss-120b"), None),
    ],
)
def test_a_price_comes_from_the_config_or_else_the_table(arguments, rates):
    base = () if "executor=vllm" in arguments else ("executor=gpt",)
    (design,) = design_of(*base, *arguments).executors.values()
    price = design.price
    assert (price and (price.input, price.cached, price.cache_write, price.output)) == rates
    if rates:
        reply = Reply("", 100_000, 0, 100_000)
        assert price.of_one_call(reply) == pytest.approx((rates[0] + rates[3]) / 10)
