"""Short customer-like prompts that draw long replies. One in ten is Chinese."""

from itertools import product
from random import Random

from modelvouch.wire.chat import Message

_SUBJECTS = """tides, sourdough, compound interest, bicycle gears, volcanoes, vaccines,
chess openings,
composting, jazz, inflation, sleep, bridges, bees, passwords, glaciers, tea, photography, maps,
rainbows, batteries, the Silk Road, marathons, coral reefs, insurance, origami, eclipses, recycling,
SQL joins, recursion, hash tables, unit tests, rent contracts, job interviews, house plants, whales,
wind farms, knitting, libraries, earthquakes, postage stamps"""
_FORMS = (
    "Explain {} to {}.",
    "Write an email about {} to {}.",
    "List facts on {} for {}.",
    "Tell a story about {} and {}.",
    "Plan a lesson on {} for {}.",
    "Write a blog post on {} for {}.",
    "Write a Python quiz on {} for {}.",
    "Correct some myths about {} for {}.",
)
_READERS = ("a child", "my boss", "a nurse", "a farmer", "a tourist", "a sceptic", "a pilot")
_CHINESE = (
    ("请介绍", "请解释", "请谈谈", "写一段话说明", "用故事讲讲", "教小学生认识"),
    (
        "潮汐",
        "茶叶",
        "长城",
        "春节",
        "地震",
        "电池",
        "象棋",
        "大海",
        "中医",
        "高铁",
        "书法",
        "月亮",
    ),
    ("。", "的历史。", "的特点。", "的好处。"),
)


def english(seed: str) -> list[str]:
    subjects = [each.strip() for each in _SUBJECTS.split(",")]
    prompts = [form.format(*rest) for form, *rest in product(_FORMS, subjects, _READERS)]
    return Random(seed).sample(prompts, len(prompts))


def chinese(seed: str) -> list[str]:
    prompts = list(map("".join, product(*_CHINESE)))
    return Random(seed).sample(prompts, len(prompts))


def conversation(prompt: str) -> list[Message]:
    return [{"role": "system", "content": "Be helpful."}, {"role": "user", "content": prompt}]


def conversations(seed: str, count: int) -> list[list[Message]]:
    usual, rare = iter(english(seed)), iter(chinese(seed))
    return [conversation(next(rare if n % 10 == 9 else usual)) for n in range(count)]
