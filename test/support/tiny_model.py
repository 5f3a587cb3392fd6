"""A Qwen3-VL with random weights: Cosmos Reason2's own architecture and processor, small enough to build in a test."""

from pathlib import Path

CONTEXT = 8192
SPECIAL_TOKENS = (
    "<|endoftext|>",
    "<|im_start|>",
    "<|im_end|>",
    "<|vision_start|>",
    "<|vision_end|>",
    "<|vision_pad|>",
    "<|image_pad|>",
    "<|video_pad|>",
)

# Renders system and user turns as Qwen3-VL's template does; it has no tools.
CHAT_TEMPLATE = r"""
{%- for message in messages %}
    {{- '<|im_start|>' + message.role + '\n' }}
    {%- if message.content is string %}
        {{- message.content }}
    {%- else %}
        {%- for part in message.content %}
            {%- if part.type in ('image', 'image_url') %}
                {{- '<|vision_start|><|image_pad|><|vision_end|>' }}
            {%- elif part.type in ('video', 'video_url') %}
                {{- '<|vision_start|><|video_pad|><|vision_end|>' }}
            {%- else %}
                {{- part.text }}
            {%- endif %}
        {%- endfor %}
    {%- endif %}
    {{- '<|im_end|>\n' }}
{%- endfor %}
{%- if add_generation_prompt %}
    {{- '<|im_start|>assistant\n' }}
{%- endif %}
""".strip()


def build_tiny_qwen3_vl(folder: Path) -> Path:
    """Save the checkpoint in `folder`, the same at each call. A token is about one byte of text."""
    import torch
    import transformers

    processor = _processor()
    token = processor.tokenizer.convert_tokens_to_ids
    ends = {"eos_token_id": token("<|im_end|>"), "pad_token_id": token("<|endoftext|>")}
    config = transformers.Qwen3VLConfig(
        text_config={
            "vocab_size": len(processor.tokenizer),
            "hidden_size": 128,
            "intermediate_size": 256,
            "num_hidden_layers": 2,
            "num_attention_heads": 2,
            "num_key_value_heads": 1,
            "head_dim": 64,
            "max_position_embeddings": CONTEXT,
            "rope_parameters": {
                "rope_type": "default",
                "rope_theta": 5_000_000.0,
                "mrope_section": [12, 10, 10],
                "mrope_interleaved": True,
            },
            # At the usual 0.02 attention is flat, and a wrong position or picture would not change the answer.
            "initializer_range": 0.1,
            **ends,
        },
        vision_config={
            "depth": 2,
            "hidden_size": 64,
            "intermediate_size": 128,
            "num_heads": 2,
            "out_hidden_size": 128,
            "deepstack_visual_indexes": [0],
            "initializer_range": 0.1,
        },
        image_token_id=token("<|image_pad|>"),
        video_token_id=token("<|video_pad|>"),
        vision_start_token_id=token("<|vision_start|>"),
        vision_end_token_id=token("<|vision_end|>"),
        tie_word_embeddings=False,
    )
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(0)
        model = transformers.Qwen3VLForConditionalGeneration(config)
        # Greedy answers then hold only printable ASCII, which every server can put in JSON.
        texts = processor.tokenizer.batch_decode([[index] for index in range(len(processor.tokenizer))])
        printable = torch.tensor([text.isascii() and text.isprintable() and len(text) <= 2 for text in texts])
        model.lm_head.weight[~printable] = 0
    model.generation_config = transformers.GenerationConfig(**ends)
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    # Converters and older servers look for these two on their own.
    processor.image_processor.save_pretrained(folder)
    processor.video_processor.save_pretrained(folder)
    return folder


def _processor():
    import transformers
    from tokenizers.pre_tokenizers import ByteLevel

    pieces = [*sorted(ByteLevel.alphabet()), "th", *SPECIAL_TOKENS]
    tokenizer = transformers.Qwen2Tokenizer(
        vocab={piece: index for index, piece in enumerate(pieces)},
        merges=[("t", "h")],
        eos_token="<|im_end|>",
        extra_special_tokens=list(SPECIAL_TOKENS[1:]),
        model_max_length=CONTEXT,
    )
    tokenizer.add_tokens(["<think>", "</think>"])
    shape = {
        "patch_size": 16,
        "merge_size": 2,
        "temporal_patch_size": 2,
        "image_mean": [0.5] * 3,
        "image_std": [0.5] * 3,
    }
    return transformers.Qwen3VLProcessor(
        tokenizer=tokenizer,
        image_processor=transformers.Qwen2VLImageProcessor(
            size={"shortest_edge": 65_536, "longest_edge": 16_777_216}, **shape
        ),
        video_processor=transformers.Qwen3VLVideoProcessor(
            size={"shortest_edge": 4_096, "longest_edge": 25_165_824}, **shape
        ),
        chat_template=CHAT_TEMPLATE,
    )
