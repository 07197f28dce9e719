"""What people ask and the model answers. Every word names its question, its run and its place."""

import random
import re
from collections import defaultdict
from dataclasses import dataclass, field

import anyio

from tests.simulators.model import Pause, Tool

QUESTION = re.compile(r"question(\d+)")
WORD = re.compile(r"q(\d+)r\d+w(\d+)")
STEP = re.compile(r"⚙ step(\d+)")

WORDS_PER_LINE = 12
SHORTEST_WORD = len("q0r0w00 ")


@dataclass
class Question:
    number: int
    length: int  # of its answer, in words
    runs: int = 0  # how often the model was asked
    heard: anyio.Event = field(default_factory=anyio.Event)

    @property
    def text(self):
        return f"question{self.number}"

    def answer(self, run):
        """Each run has words of its own, so that a mixture of two is no answer."""
        return [f"q{self.number}r{run}w{place}" for place in range(self.length)]


class Script:
    def __init__(self, seed):
        self._seed = seed
        self._questions = []
        self.asked = defaultdict(list)  # by channel and chat, in order

    def question(self, channel, chat, message_size):
        """One answer in twenty needs several messages."""
        dice = random.Random(f"{self._seed} {channel} {chat} {len(self.asked[channel, chat])}")
        length = message_size // SHORTEST_WORD + 20 if dice.random() < 0.05 else dice.randint(1, 60)
        question = Question(len(self._questions), length)
        self._questions.append(question)
        self.asked[channel, chat].append(question)
        return question

    async def reply(self, call):
        """The model's script: some answers come at once, some stream, and some follow steps."""
        question = self._questions[int(QUESTION.search(call.text)[1])]
        question.runs += 1
        question.heard.set()
        dice = random.Random(f"{self._seed} {question.number}")
        words = [
            word + (" " if place % WORDS_PER_LINE else "\n\n")
            for place, word in enumerate(question.answer(question.runs), 1)
        ]
        actions = [Tool(f"step{question.number}"), Pause(0.3)] * dice.choice([0, 0, 0, 1, 3])
        size = len(words) // dice.choice([1, 1, 2, 4]) + 1
        for start in range(0, len(words), size):
            actions += ["".join(words[start : start + size]), Pause(dice.uniform(0.1, 0.9))]
        return actions[:-1]
