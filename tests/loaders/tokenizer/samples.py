"""Seeded random text, and tokenizers trained on it in the styles of the supported families."""

import functools
import io
import json
import random
import unicodedata

import gguf
import numpy as np
import sentencepiece
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, processors, trainers
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre

FRAGMENTS = [
    *["the", "The", " the", " and", "Hello", " world", "HTTPServer", "camelCase", "ing", "a", "I"],
    *["'s", "'S", "'t", "'re", "'VE", "'m", "'Ll", "'d", "'ſ", "'", "’s"],
    *["0", "7", "42", "2024", "1234567", "3.14", "½", "²", "٣٤", "Ⅷ"],
    *[" ", " ", " ", "  ", "    ", "\t", "\n", "\n\n", "\r\n", " \n ", "\v", "\f", "\x1c", "\x85"],
    *["\xa0", "\u1680", "\u180e", "\u2003", "\u200b", "\u2028", "\u2029", "\u3000", "\ufeff"],
    *[".", ",", "!?", "...", "/", "//\n/", "_", "-", "$", "{}", "<", ">", "\\", "\0", "\x04"],
    *["é", "e\u0301", "\u0323\u0307", "\u0307\u0323", "\u0338", "Å", "\u212b", "ﬁ", "İ", "ǅ", "ΟΣ"],
    *["привет", "日本語", "、", "ｶﾞ", "한국어", "\u1100\u1161", "\u11a8", "\u11a7", "ภาษา", "हिन्दी"],
    *["مرحبا", "🙂", "👩\u200d💻", "❤\ufe0f", "▁", "Ġ", "<0x0A>", "\ufffd", "\U0010ffff"],
]

CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
LEAD = r"[^\r\n\p{L}\p{N}]?"
UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]"
LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
SYMBOLS = r" ?[^\s\p{L}\p{N}]+"
SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
CASED = [f"{LEAD}{UPPER}*{LOWER}+", f"{LEAD}{UPPER}+{LOWER}*"]

# The alternatives of each family's word pattern, under its GGUF name.
PATTERNS = {
    "llama-bpe": [CONTRACTIONS, LEAD + r"\p{L}+", r"\p{N}{1,3}", SYMBOLS + r"[\r\n]*", SPACES],
    "qwen2": [CONTRACTIONS, LEAD + r"\p{L}+", r"\p{N}", SYMBOLS + r"[\r\n]*", SPACES],
    "qwen35": [
        CONTRACTIONS,
        LEAD + r"[\p{L}\p{M}]+",
        r"\p{N}",
        r" ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*",
        SPACES,
    ],
    "tekken": [*CASED, r"\p{N}", SYMBOLS + r"[\r\n/]*", SPACES],
    "gpt-4o": [
        *[f"{word}{CONTRACTIONS}?" for word in CASED],
        r"\p{N}{1,3}",
        SYMBOLS + r"[\r\n/]*",
        SPACES,
    ],
    "kimi-k2": [
        r"[\p{Han}]+",
        *[word.replace(r"{M}]", r"{M}&&[^\p{Han}]]") + f"{CONTRACTIONS}?" for word in CASED],
        r"\p{N}{1,3}",
        SYMBOLS + r"[\r\n]*",
        SPACES,
    ],
    "deepseek-v3": [
        r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+""",
        # Its file holds the line ends themselves.
        "[^\r\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+",
        " ?[\\p{P}\\p{S}]+[\r\n]*",
        "\\s*[\r\n]+|\\s+(?!\\S)|\\s+",
    ],
}
EARLIER_CUTS = {"deepseek-v3": [r"\p{N}{1,3}", "[一-龥\u3040-ゟ゠-ヿ]+"]}


@functools.cache
def settled_characters():
    """The assigned characters, less those too new for the normalization tables of `tokenizers`."""
    old = norm.NFKD()

    def settled(character):
        if unicodedata.category(character) in ("Cn", "Cs", "Co"):
            return False
        if not unicodedata.combining(character) and not unicodedata.decomposition(character):
            return True
        probe = f"\u0345{character}\u0334"
        return old.normalize_str(probe) == unicodedata.normalize("NFKD", probe)

    # Debian 12's PCRE2 and Python both know Unicode 14. Later versions add nothing below U+0800.
    end = 0x20000 if unicodedata.unidata_version.startswith("14") else 0x800
    return [c for c in map(chr, range(end)) if settled(c)]


def random_texts(seed, count, extra=()):
    """Mixes the fragments on which tokenizers disagree with characters from all of Unicode."""
    rng = random.Random(seed)
    characters = settled_characters()

    def part():
        kind = rng.random()
        if kind < 0.1 and extra:
            return rng.choice(extra)
        if kind < 0.75:
            return rng.choice(FRAGMENTS) * rng.choice([1, 1, 1, 1, 2, 5])
        return characters[rng.randrange(rng.choice([0x80, 0x600, len(characters)]))]

    return ["".join(part() for _ in range(rng.randrange(24))) for _ in range(count)]


@functools.cache
def _trained_byte_level():
    """Trained with no word pattern, so its merges cross every boundary that a pattern may miss."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=4000, initial_alphabet=pre.ByteLevel.alphabet(), show_progress=False
    )
    tokenizer.train_from_iterator(random_texts(0, 3000), trainer)
    description = json.loads(tokenizer.to_str())
    # Tokens that no merge reaches tell whether ignore_merges is honoured.
    del description["model"]["merges"][-1000:]
    return json.dumps(description)


def byte_level(family=None):
    """A family's tokenizer; with none, one that leaves the text whole."""
    tokenizer = Tokenizer.from_str(_trained_byte_level())
    if family is None:
        return tokenizer
    patterns = [*EARLIER_CUTS.get(family, []), "|".join(PATTERNS[family])]
    splits = [pre.Split(Regex(pattern), "isolated") for pattern in patterns]
    tokenizer.pre_tokenizer = pre.Sequence([*splits, tokenizer.pre_tokenizer])
    tokenizer.add_special_tokens(["<s>", "</s>"])
    tokenizer.add_tokens([AddedToken("<think>", normalized=False)])
    if family.startswith("qwen"):
        tokenizer.normalizer = norm.NFC()
    elif family != "deepseek-v3":
        tokenizer.model.ignore_merges = True
    if family in ("llama-bpe", "tekken"):
        tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), _bos(tokenizer)])
    return tokenizer


def _bos(tokenizer):
    special_tokens = [("<s>", tokenizer.token_to_id("<s>"))]
    return processors.TemplateProcessing(single="<s> $A", special_tokens=special_tokens)


@functools.cache
def train_sentencepiece(byte_fallback=True, add_dummy_prefix=True):
    rng = random.Random(0)
    fragments = [fragment for fragment in FRAGMENTS if fragment not in ("\0", "<0x0A>")] + [
        " "
    ] * 20
    lines = ["".join(rng.choices(fragments, k=12)) for _ in range(1000)]
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines),
        model_writer=model,
        model_type="bpe",
        vocab_size=1200,
        character_coverage=0.98,
        byte_fallback=byte_fallback,
        add_dummy_prefix=add_dummy_prefix,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        allow_whitespace_only_pieces=True,
        split_digits=True,
        num_threads=1,
        minloglevel=2,
    )
    return sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())


def sentencepiece_style(family, byte_fallback=True):
    """The tokenizer.json form: "llama2" marks spaces in the normalizer, "mistral" by Metaspace."""
    trained = train_sentencepiece(byte_fallback)
    vocab = {trained.id_to_piece(i): i for i in range(len(trained))}
    cuts = [(piece[:i], piece[i:]) for piece in vocab for i in range(1, len(piece))]
    merges = [(left, right) for left, right in cuts if left in vocab and right in vocab]
    tokenizer = Tokenizer(
        models.BPE(vocab, merges, unk_token="<unk>", fuse_unk=True, byte_fallback=byte_fallback)
    )
    tokenizer.add_special_tokens(["<unk>", "<s>", "</s>"])
    if family == "llama2":
        tokenizer.normalizer = norm.Sequence([norm.Prepend("▁"), norm.Replace(" ", "▁")])
    else:
        tokenizer.pre_tokenizer = pre.Metaspace(prepend_scheme="first", split=False)
    tokenizer.post_processor = _bos(tokenizer)
    tokenizer.decoder = decoders.Sequence(
        [
            decoders.Replace("▁", " "),
            decoders.ByteFallback(),
            decoders.Fuse(),
            decoders.Strip(" ", left=1),
        ]
    )
    return tokenizer


def write_folder(folder, tokenizer, **files):
    """Each keyword is the name of one more JSON file."""
    folder.mkdir(exist_ok=True)
    description = tokenizer if isinstance(tokenizer, dict) else json.loads(tokenizer.to_str())
    for name, content in {"tokenizer": description, **files}.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return folder


def byte_level_metadata(tokenizer, pre_name):
    added = tokenizer.get_added_tokens_decoder()
    ids = range(tokenizer.get_vocab_size())
    kinds = gguf.TokenType

    def kind(i):
        if i not in added:
            return kinds.NORMAL
        return kinds.CONTROL if added[i].special else kinds.USER_DEFINED

    return {
        "model": "gpt2",
        "pre": pre_name,
        "tokens": [tokenizer.id_to_token(i) for i in ids],
        "token_type": [int(kind(i)) for i in ids],
        "merges": [" ".join(pair) for pair in json.loads(tokenizer.to_str())["model"]["merges"]],
        "bos_token_id": tokenizer.token_to_id("<s>") if pre_name in PATTERNS else None,
    }


def sentencepiece_metadata(trained):
    kinds = gguf.TokenType

    def kind(i):
        if trained.is_unknown(i):
            return kinds.UNKNOWN
        if trained.is_control(i):
            return kinds.CONTROL
        return kinds.BYTE if trained.is_byte(i) else kinds.NORMAL

    ids = range(len(trained))
    return {
        "model": "llama",
        "tokens": [trained.id_to_piece(i) for i in ids],
        "scores": [trained.get_score(i) for i in ids],
        "token_type": [int(kind(i)) for i in ids],
    }


def write_gguf(path, metadata, shards=0, architecture="llama"):
    """Keys without a dot are under tokenizer.ggml, and those set to None are left out."""
    writer = gguf.GGUFWriter(path, architecture, split_max_tensors=1 if shards else 0)
    for key, value in metadata.items():
        if value is not None:
            name = key if "." in key else f"tokenizer.ggml.{key}"
            writer.add_key_value(name, value, gguf.GGUFValueType.get_type(value))
    for shard in range(shards):
        writer.add_tensor(f"tensor{shard}", np.zeros(8, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
