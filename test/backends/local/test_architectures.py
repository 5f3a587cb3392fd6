"""The architectures of Cosmos3-Edge and Cosmos Reason1, also tiny and random."""

import pytest
import torch
import transformers

from cosmos_reason_ros.backends.protocol import Clip
from cosmos_reason_ros.core.families import detect_family
from test.backends.local.harness import Loaded, Stock, chat_of, noise

TOKENS = ("image_token_id", "video_token_id", "vision_start_token_id", "vision_end_token_id")
TEXT = (
    "vocab_size hidden_size intermediate_size num_hidden_layers num_attention_heads num_key_value_heads "
    "rope_parameters initializer_range eos_token_id pad_token_id"
)


def reason1(text, tokens):
    vision = {"depth": 1, "hidden_size": 64, "intermediate_size": 64, "num_heads": 2, "out_hidden_size": 128}
    config = transformers.Qwen2_5_VLConfig(text_config=text, vision_config=vision, **tokens)
    return config, transformers.Qwen2_5_VLProcessor, "Qwen2VL"


def cosmos3_edge(text, tokens):
    vision = {"num_hidden_layers": 1, "hidden_size": 64, "intermediate_size": 64, "num_attention_heads": 2}
    rope = {"rope_type": "default", "rope_theta": 1e8, "mrope_section": [12, 10, 10]}
    config = transformers.Cosmos3EdgeConfig(
        text_config=text | {"head_dim": 64, "rope_parameters": rope},
        vision_config=vision,
        projector_hidden_size=64,
        **tokens,
    )
    return config, transformers.Cosmos3EdgeProcessor, "Cosmos3Edge"


@pytest.mark.parametrize(("family", "video"), [(reason1, False), (cosmos3_edge, True)])
def test_folder_is_recognised_and_answers_as_stock(stock, tmp_path_factory, caplog, family, video):
    folder, base = tmp_path_factory.mktemp("checkpoint"), stock.model.config
    text = {name: getattr(base.text_config, name) for name in TEXT.split()} | {"bos_token_id": None}
    config, processor, prefix = family(text, {name: getattr(base, name) for name in TOKENS})
    torch.manual_seed(0)
    transformers.AutoModelForImageTextToText.from_config(config).save_pretrained(folder)
    processor(
        tokenizer=stock.processor.tokenizer,
        image_processor=getattr(transformers, f"{prefix}ImageProcessor")(),
        video_processor=getattr(transformers, f"{prefix}VideoProcessor")(),
        chat_template=stock.processor.chat_template,
    ).save_pretrained(folder)
    plain, picture = Stock(folder), noise(0, 224, 224)
    plain.processor.return_mm_token_type_ids = True
    with Loaded(folder) as loaded:
        assert (detect_family(*loaded.capabilities.aliases), loaded.capabilities.video) == (family.__name__, video)
        for shown in (picture, picture, *[Clip((picture, noise(1, 224, 224)), (0.0, 0.7))] * video):
            chat = chat_of(shown, "What?", max_tokens=12, stream="caption")
            assert loaded.tokens(chat) == plain.tokens(chat)
    assert "without drafts" not in caplog.text
