"""Drafts and image reuse save work and change no answer."""

import collections
import dataclasses
import logging

import pytest
import torch
import transformers

from cosmos_reason_ros.backends.protocol import Clip
from cosmos_reason_ros.core.families import Sampling
from test.backends.local.harness import Loaded, calls, chat_of, noise, steps, text_of

CLIP = Clip(tuple(noise(seed) for seed in range(3)), (0.0, 0.3, 1.7))
SHOWN = {
    "picture": (noise(1),),
    "two pictures": (noise(2), "and", noise(3, 64, 256)),
    "clip": (CLIP,),
    "clip and picture": (CLIP, noise(4)),
    "text": (),
}


@pytest.mark.parametrize("shown", SHOWN)
def test_greedy_answers_are_stocks_token_for_token(tiny, stock, shown):
    for question in ("What is here?", "What is there?", "What is here?", "Why?"):
        chat = chat_of(*SHOWN[shown], question, max_tokens=40, stream="one for all", skeleton='[{"label": ""}]')
        assert tiny.tokens(chat) == stock.tokens(chat)


def test_branch_that_was_not_the_likeliest_gives_the_same_probabilities(tiny):
    chats = [chat_of(noise(12), question, top_logprobs=3, sampling=Sampling(presence_penalty=2)) for question in "AB"]
    plain = tiny.chunks(chats[0])
    for chat in (chats[0], chats[1], chats[1]):
        tiny.chunks(dataclasses.replace(chat, stream="branches"))
    with steps() as seen:
        drafted = tiny.chunks(dataclasses.replace(chats[0], stream="branches"))
    assert text_of(plain) != tiny.text(chats[1])
    assert len(seen) < len(plain) / 2
    for ours, theirs in zip(drafted, plain, strict=True):
        assert ours.tokens[0].alternatives == pytest.approx(theirs.tokens[0].alternatives, abs=1e-4)


def test_long_prompt_is_drafted_without_branches_and_as_stock(tiny, stock):
    chat = chat_of(noise(13), "word " * 120, max_tokens=12)
    expected = stock.tokens(chat)
    assert tiny.tokens(dataclasses.replace(chat, skeleton="".join(expected[:6]) + "wrong")) == expected


def test_repeated_answer_takes_a_fraction_of_the_steps(tiny):
    chat = chat_of(noise(5), "Again?", max_tokens=48, stream="again", sampling=Sampling(presence_penalty=2))
    with steps() as first:
        answer = tiny.tokens(chat)
    with steps() as second:
        assert tiny.tokens(chat) == answer
    with steps() as elsewhere:
        tiny.tokens(dataclasses.replace(chat, stream="another"))
    assert len(second) <= 10 < 30 <= len(first) == len(elsewhere)


def test_skeleton_drafts_the_first_answer(tiny):
    chat = chat_of(noise(6), "Boxes?", sampling=Sampling(presence_penalty=2))
    answer = tiny.text(chat)
    with steps() as seen:
        assert tiny.text(dataclasses.replace(chat, skeleton=answer)) == answer
    assert len(seen) <= 4


def test_answer_that_was_closed_early_is_remembered(tiny):
    chat = chat_of(noise(7), "Cut?", max_tokens=4000, stream="cut", sampling=Sampling(presence_penalty=2))
    tiny.chunks(chat, most=24)
    tiny.chunks(chat_of("Wait for it to end", max_tokens=1))
    with steps() as seen:
        tiny.chunks(dataclasses.replace(chat, max_tokens=24))
    assert len(seen) <= 8


def test_draft_false_takes_a_step_for_each_token(tiny_model):
    with Loaded(tiny_model, draft=False) as loaded, steps() as seen:
        for _ in range(2):
            loaded.chunks(chat_of(noise(), "What?", max_tokens=10, stream="caption"))
    assert len(seen) == 20


@pytest.mark.parametrize("seed", range(4))
def test_seeded_sampling_is_stocks_token_for_token(tiny, stock, seed):
    values = {"temperature": 0.3, "top_p": 0.9, "top_k": 20, "repetition_penalty": 1.1}
    chat = chat_of(noise(), "What?", stream="sampled", sampling=Sampling(seed=seed, **values))
    torch.manual_seed(seed)
    expected = stock.tokens(chat, do_sample=True, **values)
    assert tiny.tokens(chat) == expected
    assert tiny.tokens(chat) == expected


def test_drafted_tokens_are_sampled_no_more_often_than_the_model_would(tiny, stock):
    chat = chat_of(noise(), "Pick", max_tokens=2)
    chances, tokens = stock.logprobs(chat).topk(3)
    texts = [stock.processor.decode([token]) for token in tokens]
    counts = collections.Counter(
        tiny.tokens(dataclasses.replace(chat, skeleton=texts[2], sampling=Sampling(temperature=1, top_k=3, seed=seed)))[
            0
        ]
        for seed in range(200)
    )
    assert [counts[text] / 200 for text in texts] == pytest.approx(chances.softmax(-1).tolist(), abs=0.1)


def test_further_questions_skip_the_vision_encoder_and_the_shared_prefix(tiny):
    tiny.chunks(chat_of(noise(8), "Is it red?", max_tokens=1))
    with calls("VisionModel") as encoded, calls("TextMLP") as layers:
        tiny.chunks(chat_of(noise(8), "Is it blue?", max_tokens=1))
    assert not encoded
    assert layers[0][0].shape[1] == len("blue?$\n^assistant\n")


def test_another_system_prompt_still_skips_the_vision_encoder(tiny, stock):
    tiny.chunks(chat_of(noise(9), "What?", system="Be brief."))
    chat = chat_of(noise(9), "What?", system="Be quite thorough.")
    with calls("VisionModel") as encoded:
        answer = tiny.tokens(chat)
    assert not encoded
    assert answer == stock.tokens(chat)


def test_new_frame_of_the_same_size_is_never_answered_from_the_old_one(tiny, stock):
    chats = [chat_of(noise(seed), "What?", stream="frames") for seed in (10, 11)]
    expected = [stock.tokens(chat) for chat in chats]
    assert expected[0] != expected[1]
    assert [tiny.tokens(chat) for chat in chats] == expected


def test_model_whose_cache_cannot_roll_back_uses_stock_generate_and_says_so_once(
    tiny_model, stock, monkeypatch, caplog
):
    chat = chat_of(noise(), "What?", stream="caption")
    expected = stock.tokens(chat)
    monkeypatch.setattr("cosmos_reason_ros.backends.local.decoding.DynamicLayer", transformers.StaticLayer)
    with caplog.at_level(logging.WARNING), Loaded(tiny_model) as loaded, steps() as seen:
        assert [loaded.tokens(chat), loaded.tokens(chat)] == [expected, expected]
    assert len(seen) == 2 * len(expected)
    assert caplog.text.count("without drafts or image reuse: its cache cannot be rolled back") == 1
