"""Seeded tool schemas, each with arguments that it allows and that are awkward to write."""

import random

PIECES = [
    *("a", "hi", "1042", "007", "1.50", "-0", "1e5", "true", "True", "null", "None", "[1, 2]"),
    *("[1,2]", '{"a": 1}', "{}", " ", "  ", "\n", "\n\n", "\t", "\r\n", "\x01", "\x7f", "\u200b"),
    *(
        '"',
        "'",
        "\\",
        "\\n",
        ":",
        ",",
        "{",
        "}",
        "[",
        "]",
        "é",
        "日本",
        "🌍",
        "<",
        ">",
        "<p>hi</p>",
    ),
    *("<think>", "</think>", "<tool_call>", "</tool_call>", "<function=f>", "</function>"),
    *("</parameter>", "<parameter=a>", "\n</parameter>\n", "\n</parameter>\n<parameter=a>\n"),
    *("\n</parameter>\n<parameter=new>\n", "\n</parameter>\n</function>\n</tool_call>"),
    *("<tool_response>", "\n</parameter>\n</function>\n</tool_call>\n<tool_call>\n<function=g>\n"),
    *("[TOOL_CALLS]", "[ARGS]", "[THINK]", "<|tool_call>", "<tool_call|>", '<|"|>x', "<|channel|>"),
    *(
        "</arg_value>",
        "<arg_key>a</arg_key><arg_value>",
        "</arg_value></tool_call>",
        "', a='",
        "')]",
    ),
    *('<parameter name="a">', "</parameter></invoke></minimax:tool_call>", "</atem:parameter>"),
    *("</｜DSML｜ parameter>", '" string="true">', "<｜tool▁call▁end｜>", "<|end_message|>"),
]
KEYS = [
    *(
        "a",
        "b",
        "id",
        "Mail Sender",
        " x",
        "y ",
        "dc:title",
        "http://a/{id}",
        "~:1,~~",
        "~",
        "a,b",
        "",
    ),
    *('say "x"', "it's", "größe", "ab", "aé", "<b>", "a>", "</parameter>", "x[0]", "{k}", "}", "7"),
    *("two\nlines", "\nz", "end\n", "p>\nq", "k:{", "k:]", "},a"),
]
NUMBERS = [0, -7, 1042, 2.5, 5.0, 1e-07, 1.5e300, 0.1 + 0.2, -0.00012345678901234567, 10**25]
FORMATS = {
    "uuid": ["123E4567-E89B-12D3-A456-426614174000"],
    "date": ["0800-12-25", "2024-02-29"],
    "date-time": ["2024-01-02T03:04:05.123456789+05:30"],
    "duration": ["P1Y2M3DT4H5M6S", "PT90S", "P2W"],
    "email": ["first.o'last+a-rather-long-tag-here@mail.example.co.uk"],
    "hostname": ["localhost", "a.b.c.d.e.f.g.example.org"],
    "ipv6": ["2001:DB8:1:2:3::1", "::ffff:10.0.0.1"],
    "uri": ["https://user:pw@[::1]:54321/a%2fb?q=1#x", "file:/tmp/a", "mailto:a@b.c"],
}


def _text(rng):
    return "".join(rng.choices(PIECES, k=rng.choice([0, 1, 1, 1, 2, 3, 5])))


def _anything(rng, depth):
    kind = rng.randrange(7 if depth > 0 else 5)
    if kind == 5:
        return [_anything(rng, depth - 1) for _ in range(rng.randrange(3))]
    if kind == 6:
        return {key: _anything(rng, depth - 1) for key in rng.sample(KEYS, rng.randrange(3))}
    return [_text(rng), _text(rng), rng.choice(NUMBERS), None, rng.random() < 0.5][kind]


def _leaf(rng):
    text, number = _text(rng), rng.choice(NUMBERS)
    # A control token is one character to a grammar, so lengths are checked on the others.
    plain = text.translate(str.maketrans("", "", "|[K"))
    name = rng.choice(list(FORMATS))
    colours = ["red", "red wine", "1", plain + "!"]
    return rng.choice(
        [
            ({"type": "string"}, text),
            ({"type": "string"}, text),
            ({"type": "string", "minLength": 1}, text + "<"),
            ({"type": "string", "minLength": len(plain), "maxLength": len(plain) + 1}, plain),
            ({"type": "string", "pattern": "^<[a-z]+>[^!]*$"}, "<p>" + plain),
            ({"type": "string", "format": name}, rng.choice(FORMATS[name])),
            ({"type": ["string", "null"]}, rng.choice([text, None])),
            ({"type": "string", "nullable": True}, rng.choice([text, None])),
            ({"type": ["string", "number", "boolean"]}, rng.choice([text, number, True])),
            ({"enum": colours}, rng.choice(colours)),
            ({"const": {"z": 1, "k": [None, "x"]}}, {"k": [None, "x"], "z": 1}),
            ({"type": "number"}, number),
            ({"type": "number", "minimum": -10}, number),
            (
                {"type": "number", "exclusiveMinimum": 0, "maximum": 1},
                rng.choice([1e-07, 0.1 + 0.2]),
            ),
            ({"type": "number", "multipleOf": 0.01}, rng.choice([0.25, -12.5, 3, 4.0])),
            ({"type": "integer", "multipleOf": 6}, rng.choice([-12, 6 * 10**25, 1.2e16, 3e21])),
            ({"type": "integer"}, rng.choice([0, -7, 10**25, 5.0])),
            ({"type": "integer", "minimum": 1, "maximum": 9}, rng.choice([9, 9.0])),
            ({"enum": [5, 7.0, 2.5]}, rng.choice([5, 5.0, 7, 7.0, 2.5])),
            ({"type": "boolean"}, rng.random() < 0.5),
            ({"items": {"enum": colours}, "uniqueItems": True}, rng.sample(colours, 3)),
            ({"minLength": 0}, _anything(rng, 1)),
            ({}, _anything(rng, 2)),
        ]
    )


def _object(rng, depth):
    kind = rng.randrange(6)
    if kind == 0:
        return {"type": "object"}, {key: _anything(rng, 1) for key in rng.sample(KEYS, 2)}
    pairs = {key: _any(rng, depth) for key in rng.sample(KEYS, rng.randint(1, 4))}
    given = rng.sample(list(pairs), rng.randint(0, len(pairs)))
    value = {key: pairs[key][1] for key in given}
    schema = {
        "type": "object",
        "properties": {key: inner for key, (inner, _) in pairs.items()},
        "required": rng.sample(given, rng.randint(0, len(given))),
    }
    if kind == 1:
        schema["additionalProperties"] = False
    elif kind == 2:
        value |= {rng.choice([key for key in KEYS if key not in pairs]): _anything(rng, 1)}
    elif kind == 3:
        other = {"properties": dict.fromkeys([*given, "n"], {"type": "integer"}), "required": ["n"]}
        schema["required"].append("m")
        schema["properties"]["m"], value["m"] = {"type": "boolean"}, True
        return {rng.choice(["oneOf", "anyOf"]): rng.sample([other, schema], 2)}, value
    return schema, value


def _any(rng, depth):
    kind = rng.randrange(8 if depth > 0 else 1)
    if kind == 6:
        return _object(rng, depth - 1)
    if kind == 7:
        (first, value), (second, other) = _any(rng, depth - 1), _leaf(rng)
        return {"type": "array", "items": {"anyOf": [first, second]}}, [value, other]
    return _leaf(rng)


def random_arguments(seed):
    """A tool's schema, and arguments."""
    return _object(random.Random(seed), 2)


def as_json_schema(schema):
    """With OpenAPI's `nullable` spelled so that `jsonschema` knows it."""
    if isinstance(schema, list):
        return [as_json_schema(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    plain = {key: as_json_schema(value) for key, value in schema.items()}
    return {"anyOf": [{"type": "null"}, plain]} if schema.get("nullable") is True else plain
