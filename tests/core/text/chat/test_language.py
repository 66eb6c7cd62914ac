"""Each feature of the template language, against transformers."""

import itertools
import random
import struct

import pytest

MESSAGES = [{"role": "user", "content": "Hi"}]
VARIABLES = {
    "s": " \u00a0héllo, Wörld 🌍 日本語\u2003\n",
    "odd": "a'b\"c\\d\te\x00\x1f\x7f\x85\u200b\u2028<&>\U0001f600\b\f",
    "d": {"z": 1, "a": [1.5, None, True, {}, []], "é": "<&>", "items": "own", "pop": 2},
    "xs": [3, 1, 2, 10],
    "people": [
        {"name": "bo", "age": 30, "tags": ["x"]},
        {"name": "Al", "age": 30, "tags": ["y"]},
        {"name": "Cy", "age": 7, "tags": ["x"], "admin": True},
    ],
    "wide": {f"k{i}": i for i in range(40)},
    "huge": [2**63 - 1, 2**64 - 1, -(10**30)],
}

EXPRESSIONS = r"""
1 + 2 * 3 - 4, 7 / 2, 7 // 2, -7 // 2, -7 % 3, 7 % -3, 2 ** 3 ** 2, 2 ** -1, -2 ** 2, +3
7.5 // 2, -7.5 % 2, 1 + true, 1_000, 0x1f, 0o17, 0b11, 1e3, 1.5e-7, 1e16, 1e15, 0.0001, -0.0
1 ~ 2 * 3, 'a' 'b', 'ab' * 2, 2 * [0], [1] + [2], (1,) + (2,), 'a' * -1, (), missing ~ none
1 < 2 < 3, 3 > 2 > 2, 1 == 1.0, true == 1, [1] == (1,), [1, 2] < [1, 3], 'é' > 'z', 2 >= 2
{'a': 1, 'b': 2} == {'b': 2, 'a': 1}, missing == missing, missing == none, {1: 2, 1.0: 3}
0 or 'x', '' and 1, not 1 == 2, 1 if 0 else 2 if 0 else 3, (1 if 0) is undefined
'é' in s, 'q' not in s, 1 in xs, 'z' in d, 1 in missing, not 'z' in d, 'k39' in wide
'\x41\u00e9\U0001F600\101\n\q\'\\', "it's", 'é\t', {'a': {'b': 1}}
odd, d, huge, huge | tojson, none, namespace(a=1), dict(d, z=2), dict([('a', 1)])
s[2], s[3], s[-3], s[99], s[2:5], s[-6:], s[:-3], s[::-1], s[1::3], s[5:2], s[-99:99], s | length
xs[0], xs[-1], xs[4], xs[1:], xs[::-1], xs[-2::-2], xs[3:0:-1], xs.1, people.0.tags.0, xs['a']
d['items'], d.items is callable, d['pop'], d.pop is defined, d.nope, none.x, wide.k17, wide['k40']
s.strip(), s.lstrip(), s.rstrip(), 'éaé'.strip('é'), s | trim, 'xax' | trim('x'), none | trim
s.split(), s.split(None, 1), s.rsplit(None, 1), s.split('l'), s.rsplit('l', 1), ''.split(',')
''.split(), 'aaa'.rsplit('aa'), 'a b '.split(maxsplit=0), 'a\r\nb\rc\n\n'.splitlines()
odd.splitlines(true), s.partition(','), s.rpartition('l'), s.partition('#'), s.rpartition('#')
s.replace('l', 'LL'), s.replace('l', '', 2), 'é日'.replace('', '-'), 121 | replace(1, 3)
s.upper(), s.lower(), s.title(), 'ÉCOLE x'.capitalize(), "it's a-b" | title, "it's".title()
'Straße' | upper, 'ΟΔΟΣ Σ' | lower, 'İ' | lower, 'hELLO' | capitalize, s | wordcount
s.startswith(' '), s.endswith(('x', '\n')), s.startswith('é', 3), s.removeprefix(' ')
s.find('W'), s.rfind('l'), s.find('l', 6), s.find('#'), s.index('🌍'), s.count('l'), s.count('')
'12'.isdigit(), ''.isdigit(), 'é'.isalpha(), 'a1'.isalnum(), ' '.isspace(), 'A1'.isupper()
'é'.center(4, '*'), 'ab'.center(5), 'é'.ljust(3), 'é'.rjust(3, '日'), '-7'.zfill(4), 'a' | center(6)
'-'.join(['a', 'b']), '-'.join('é日'), xs | join, xs | join(', '), people | join('/', 'name')
'{} {}'.format(1, xs), '{1}{0}{{}}'.format('a', 'b'), '{x!r:>6}|{y:^4}'.format(x='é', y='a')
'{:03d} {:.2f} {:x} {:+} {:*<4} {:5}|{}'.format(-7, 2.675, 255, 1.0, 'a', 12, true)
'%s=%d%%' % ('a', 3.9), '%5.1f|%-3s|%03d|%r' % (2.25, 'é', 7, 'q'), '%s' % xs, '%(z)s' % d
'%s-%s' | format(1, 2), '%(a)s' | format(a=1), '%.2s %e %g %X' % ('日本語', 1.5, 1e-5, 255)
d.get('z'), d.get('q'), d.get('q', 5), d.keys() | list, d.values() | list, d.items() | list
xs.index(2), xs.count(1), xs.copy(), d | items | list, missing | items | list, d | length
d | tojson, odd | tojson, odd | tojson(true), {1: 2, none: 3, 1.5: (4,)} | tojson
d | tojson(indent=2), d | tojson(indent=0), d | tojson(indent='\t', sort_keys=true)
d | tojson(separators=(',', ':')), d | tojson(ensure_ascii=true, indent=1, separators=[';', '='])
missing | default('x'), none | default('x'), '' | d('x', true), missing | default, missing | length
'12' | int, ' -3.9 ' | int, 'x' | int(7), 'ff' | int(base=16), none | int, 3.9 | int, true | int
'1.5' | float, 'x' | float, 2 | float, -2 | abs, -2.5 | abs, 'inf' | float, 'nan' | float | tojson
2.5 | round, 2.675 | round(2), 2.1 | round(0, 'ceil'), 2.99 | round(1, 'floor'), 25 | round(-1)
'a\n\nb\n' | indent, 'a\n\nb' | indent(2, true, true), 'a\nb' | indent('> ', first=true)
'foo bar baz qux' | truncate(9), 'foo bar baz qux' | truncate(9, true), 'foo' | truncate(3)
odd | e | string ~ '', ('<' | safe + '<&') ~ '<', ('"' + '<' | safe) ~ '', 'a' | safe is escaped
xs | first, xs | last, [] | first, s | first, d | first, xs | reverse | list, 'é日' | reverse
xs | sort, xs | sort(true), people | sort(attribute='age,name'), ['b', 'A', 'a'] | sort
people | sort(attribute='age', reverse=true), {'b': 1, 'A': 2} | dictsort, wide | dictsort
{'b': 1, 'C': 2} | dictsort(true), {'b': 1, 'a': 2} | dictsort(by='value', reverse=true)
xs | min, xs | max, [] | max, people | max(attribute='age'), xs | sum, [[1], [2]] | sum(start=[])
people | sum('age'), ['a', 'A', 'b'] | unique | list, xs | batch(3, 0) | list, 'é日' | list
people | map(attribute='tags.0') | list, people | map(attribute='admin', default=0) | list
xs | map('string') | map('replace', '1', 'x') | list, none | map('upper') | list
xs | select('odd') | list, xs | reject('gt', 2) | list, [0, 1] | select | list
people | selectattr('admin') | list, people | rejectattr('name', 'in', ['Al']) | list | length
1 if [] | select else 0, xs | select is sequence, d.keys() is iterable, 1 if {}.items() else 0
range(3) | list, range(1, 7, 2) | list, range(3, 0, -1) | list, range(*[1, 3]) | list
1 is integer, true is integer, true is number, 1.0 is float, 1 is true, false is false
'' is sequence, d is sequence, missing is iterable, none is iterable, d is mapping, 1 is string
4 is divisibleby 2, 4 is even, 1 is in xs, 1 is not eq(2), none is sameas none, 0 is sameas false
'a' is lower, 'a' is upper, 'trim' is filter, 'nope' is test, true is boolean, none is none
strftime_now('%Y') | length, strftime_now('é%%%Z'), strftime_now('%d %b').split() | length
bos_token, eos_token, tools, documents, add_generation_prompt, pad_token is defined
""".strip().splitlines()

STATEMENTS = [
    "a\r\nb\rc\n\n",
    "{ {{ '}}' }} {{ '%}' }}{# {{ #}}",
    "{% raw %}\n{{ x }}\n  {% endraw %}\n|{%- raw -%} {% if %} {%- endraw -%} |",
    "{% if 0 %}a{% elif 0 %}b{% elif 1: %}c{% else %}d{% endif %}",
    "{% if 0 %}{{ 1 | nope }}{% endif %}{{ (1 is nope) if 0 else 2 }}",
    "{% for x in xs %}{{ loop.index, loop.index0, loop.revindex, loop.revindex0, loop.first,"
    " loop.last, loop.length, loop.previtem, loop.nextitem, loop.cycle(1, 2) }}{% endfor %}",
    "{% for p in people %}{{ loop.changed(p.age) }}{{ loop['index'] }}{% endfor %}",
    "{% for x in xs if x > 1 %}{{ x, loop.last, loop.length }}{% else %}none{% endfor %}",
    "{% for x in missing %}a{% else %}b{% endfor %}{% for c in 'é日' %}[{{ c }}]{% endfor %}",
    "{% for x in xs %}{% break %}{% else %}else{% endfor %}",
    "{% for x in xs %}{% if x == 1 %}{% continue %}{% elif x > 9 %}{% break %}{% endif %}{{ x }}"
    "{% endfor %}",
    "{% set n = namespace(done=false) %}{% for x in xs if not n.done %}{{ x }}"
    "{% set n.done = x == 1 %}{% endfor %}",
    "{% for a, (b, c) in [(1, 'xy')] %}{{ a, b, c }}{% endfor %}{% set a, b = 1, 2 %}{{ b }}",
    "{% set t = 0 %}{% for x in xs %}{{ t }}{% set t = t + x %}{{ t }}{% endfor %}{{ t }}{{ x }}",
    "{% for x in [[1, [2]], 3] recursive %}{{ loop(x) if x is iterable else (x, loop.depth) }}"
    "{% endfor %}",
    "{% set x | trim | upper %} a{% set y = 1 %}{{ y }} {% endset %}[{{ x }}{{ y }}]",
    "{% set n = namespace() %}{% set n.a %}x{% endset %}{{ n.a }}{{ n['a'] }}{{ n.b }}",
    "{% filter replace('a', 'b') | upper %}aa{% endfilter %}",
    "{% set a = 1 %}{% with a = 2, b = a %}{{ a, b }}{% endwith %}{{ a }}",
    "{% generation %}{% set a = 1 %}{{ a }}{% endgeneration %}[{{ a }}]",
    "{% macro f(a, b=a + 1, c=none) %}{{ a, b, c, late }}{% endmacro %}{% set late = 9 %}"
    "{{ f(1) }}{{ f(1, c=3) }}{{ f(**{'a': 5}) | length }}",
    "{% macro f(s) %}[{{ s }}{{ x }}]{% endmacro %}{% for x in xs %}{{ f() }}{% endfor %}",
    "{% macro f(n) %}{{ n }}{% if n %}{{ f(n - 1) }}{% endif %}{% endmacro %}{{ f(40) }}",
    "{% macro f(a) %}{{ varargs, kwargs }}{% endmacro %}{{ f(1, 2, k=3) }}",
    "{% macro f() %}<{{ caller(2) }}>{% endmacro %}{% call(n) f() %}{{ n }}{% endcall %}",
    # Values that share storage must not see each other grow.
    "{% set a = s ~ 1 %}{% set b = a ~ 2 %}{% set c = a ~ 3 %}{{ a, b, c, b + b, a[1:] + a }}",
    "{% set a = xs + [1] %}{% set b = a + [a] %}{{ xs, a, b, a + [3], b + b }}",
    "{% set n = namespace(l=xs) %}{% for x in xs %}{% set n.l = n.l + [x] %}{% endfor %}{{ n.l }}",
    "{{ " + " + ".join(["'a'"] * 150) + " }}",
]

MISTAKES = [
    ("{{ missing.x }}", "'missing' is undefined"),
    ("{{ 'a' + d.nope }}", "'nope' is undefined"),
    ("{{ 'a' + 1 }}", "cannot add str and int"),
    ("{{ 1 < 'a' }}", "cannot compare"),
    ("{{ 1 // 0 }}", "division by zero"),
    ("{{ none | length }}", "not None"),
    ("{{ 1 in 'a' }}", "expected a string"),
    ("{% for x in none %}{% endfor %}", "not None"),
    ("{{ missing | tojson }}", "'missing' is undefined"),
    ("{{ xs.append(1) }}", "cannot change a list"),
    ("{{ d.update({}) }}", "cannot change a dict"),
    ("{% set d.a = 1 %}", "namespace"),
    ("{{ s.nope() }}", "no method 'nope'"),
    ("{{ s.split('') }}", "empty separator"),
    ("{{ s.replace('a') }}", "needs 'new'"),
    ("{{ s | trim(nope=1) }}", "no parameter 'nope'"),
    ("{{ xs[::0] }}", "zero"),
    ("{{ '%s %s' % 1 }}", "too few"),
    ("{{ '{} {}'.format(1) }}", "no argument"),
    ("{% set a, b = xs %}", "cannot unpack 4 values into 2"),
    ("{% macro f() %}{% endmacro %}{{ f(1) }}", "too many arguments for 'f'"),
    ("{{ range(100001) }}", "more than 100000"),
    ("{% break %}", "outside a loop"),
    ("{% if 1 %}", "expected 'endif'"),
    ("{% endfor %}", "'endfor'"),
    ("{% include 'x' %}", "'include'"),
    ("{{ 'a }}", "not closed"),
    ("{{ 1 ", "has no '}}'"),
    ("{# x", "not closed"),
]


@pytest.mark.parametrize("source", ["{{ " + e + " }}" for e in EXPRESSIONS] + STATEMENTS)
def test_renders_as_transformers_does(ours, theirs, source):
    reply = ours(source, MESSAGES, **VARIABLES)
    assert reply.get("text", reply) == theirs(source, MESSAGES, **VARIABLES)


@pytest.mark.parametrize(("source", "cause"), MISTAKES)
def test_fails_where_transformers_does(ours, theirs, source, cause):
    from jinja2 import TemplateError

    with pytest.raises(
        (TemplateError, TypeError, ValueError, ArithmeticError, LookupError, SyntaxError)
    ):
        theirs(source, MESSAGES, **VARIABLES)
    assert cause in ours(source, MESSAGES, **VARIABLES)["error"]


def test_whitespace_control(ours, theirs):
    signs = ["", "-", "+"]
    tags = [f"{{%{a} set x = 1 {b}%}}" for a, b in itertools.product(signs, signs)]
    tags += [f"{{#{a} x {b}#}}" for a, b in itertools.product(signs, signs)]
    tags += [f"{{{{{a} 1 {b}}}}}" for a, b in itertools.product(signs, ["", "-"])]
    gaps = ["", " ", "\t ", "\n", "\n  ", " \n", "\n\n", "a", "a ", "\u00a0", "\r\n "]
    rng = random.Random(1)
    for _ in range(300):
        source = "".join(rng.choice(gaps) + rng.choice(tags) for _ in range(4)) + rng.choice(gaps)
        assert ours(source, MESSAGES)["text"] == theirs(source, MESSAGES), repr(source)


def test_floats_print_as_in_python(ours, theirs):
    rng = random.Random(2)
    numbers = [struct.unpack("d", struct.pack("Q", rng.getrandbits(62)))[0] for _ in range(500)]
    numbers += [m * 10.0**e for e in range(-30, 30) for m in (1, -1.25, rng.random())]
    source = "{{ numbers }}{{ numbers | tojson }}"
    expected = theirs(source, MESSAGES, numbers=numbers)
    assert ours(source, MESSAGES, numbers=numbers)["text"] == expected
