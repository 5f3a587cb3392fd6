"""Runs chats through the backend, and through stock transformers to compare."""

import asyncio
import contextlib
import io

import numpy as np
import torch
import transformers
from PIL import Image

from cosmos_reason_ros.backends.local import prompts
from cosmos_reason_ros.backends.protocol import Chat
from cosmos_reason_ros.backends.registry import create_backend
from cosmos_reason_ros.core.frame import Picture
from cosmos_reason_ros.core.settings import Settings

SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"


def picture_of(rgb):
    jpeg = io.BytesIO()
    Image.fromarray(rgb).save(jpeg, "JPEG", quality=90)
    return Picture(jpeg.getvalue(), rgb.shape[1], rgb.shape[0])


def noise(seed=0, width=192, height=128):
    return picture_of(np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8))


def chat_of(*parts, max_tokens=24, **fields):
    return Chat(parts=parts, max_tokens=max_tokens, **fields)


def text_of(chunks):
    return "".join(chunk.text for chunk in chunks)


class Loaded:
    """A backend on the CPU, with blocking calls."""

    def __init__(self, model, **settings):
        settings = {"device": "cpu"} | settings
        self.backend = create_backend(Settings(backend="transformers", model=str(model), **settings))

    def __enter__(self):
        self.capabilities = asyncio.run(self.backend.connect())
        return self

    def __exit__(self, *_):
        asyncio.run(self.backend.close())

    def chunks(self, chat, most=None):
        async def collect():
            chunks = []
            async with contextlib.aclosing(self.backend.generate(chat)) as stream:
                async for chunk in stream:
                    chunks.append(chunk)
                    if len(chunks) == most:
                        break
            return chunks

        return asyncio.run(collect())

    def text(self, chat):
        return text_of(self.chunks(chat))

    def tokens(self, chat):
        chunks = self.chunks(Chat(**vars(chat) | {"top_logprobs": 1}))
        return [token.text for chunk in chunks for token in chunk.tokens]


class Stock:
    """Plain `generate` on a copy of the model that the backend has never touched."""

    def __init__(self, model):
        self.processor = transformers.AutoProcessor.from_pretrained(model)
        self.model = transformers.AutoModelForImageTextToText.from_pretrained(model, dtype=torch.float32)

    def tokens(self, chat, **options):
        inputs = prompts.encode(self.processor, chat)
        output = self.model.generate(**inputs, max_new_tokens=chat.max_tokens, **options)
        return [self.processor.decode([token]) for token in output[0, inputs["input_ids"].shape[1] :]]

    def logprobs(self, chat):
        with torch.no_grad():
            return self.model(**prompts.encode(self.processor, chat)).logits[0, -1].log_softmax(-1)


@contextlib.contextmanager
def before_each(class_ending, action):
    """Calls `action(arguments)` whenever a module of such a class is about to run, on any thread."""

    def hook(module, arguments):
        if type(module).__name__.endswith(class_ending):
            action(arguments)

    with torch.nn.modules.module.register_module_forward_pre_hook(hook):
        yield


@contextlib.contextmanager
def calls(class_ending):
    seen = []
    with before_each(class_ending, seen.append):
        yield seen


def steps():
    return calls("ForConditionalGeneration")
