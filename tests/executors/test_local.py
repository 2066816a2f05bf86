import asyncio

import pytest

from skillrc.executors import ContextOverflowError, Request
from skillrc.executors.hub import download_model
from skillrc.executors.local import LocalModel

pytestmark = pytest.mark.slow
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SYSTEM = "Answer in a few words. " * 12


def replies(executor, *requests):
    async def in_turn():
        return [await executor.complete(request) for request in requests]

    return asyncio.run(in_turn())


def test_a_cached_model_shows_no_progress_bar(capsys, monkeypatch):
    monkeypatch.setattr("skillrc.executors.hub._QUIET_SECONDS", 3600)
    assert (download_model(MODEL, None) / "config.json").is_file()
    assert "Fetching" not in capsys.readouterr().err


def test_replies_equal_plain_generation_though_the_prefix_is_computed_once():
    from transformers import AutoModelForCausalLM, AutoTokenizer

    requests = [
        Request(SYSTEM, "Name a fruit."),
        Request("Be rude.", "Hello."),
        Request(SYSTEM, "What is the capital of France?"),
        Request(SYSTEM, "Name a fruit."),
    ]
    ours = replies(LocalModel(model=MODEL, max_tokens=10), *requests)
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32")
    for request, reply in zip(requests, ours, strict=True):
        chat = [{"role": role, "content": getattr(request, role)} for role in ("system", "user")]
        prompt = tokenizer.apply_chat_template(
            chat, add_generation_prompt=True, return_tensors="pt"
        )
        tokens = model.generate(**prompt, max_new_tokens=10, do_sample=False)[0]
        assert reply.prompt_tokens == prompt["input_ids"].shape[1]
        assert reply.text == tokenizer.decode(
            tokens[reply.prompt_tokens :], skip_special_tokens=True
        )
    assert ours[0].cached_tokens == 0
    assert ours[2].cached_tokens > len(tokenizer.encode(SYSTEM))
    assert ours[3].cached_tokens == ours[3].prompt_tokens - 1


def test_it_chooses_among_the_admissible_answers():
    executor = LocalModel(model=MODEL, choose=True)
    cities = [f"The capital of France is {city}." for city in ("Oslo", "Paris", "Rome")]
    question = "What is the capital of France?"
    chosen = replies(
        executor,
        Request(SYSTEM, question, cities),
        Request(SYSTEM, question, cities[::-1]),
        Request(SYSTEM, question, ["go to shelf 1", "go to shelf 10"]),
    )
    assert chosen[0].text == chosen[1].text == cities[1]
    assert chosen[2].text in ("go to shelf 1", "go to shelf 10")
    with pytest.raises(ContextOverflowError):
        replies(LocalModel(model=MODEL), Request("word " * 9000, question))
