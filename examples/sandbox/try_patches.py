"""Forks a prepared sandbox eight ways, tries a patch in each, and keeps the one that passes.

    python3 try_patches.py FOLDER      the repaired project is downloaded to that new folder
"""

import asyncio
import sys
from pathlib import Path

import cordon

TEST = "python3 -B -m unittest"
GUESSES = [
    "True",
    "year % 2 == 0",
    "year % 4 == 0",
    "year % 400 == 0",
    "year % 4 == 0 and year % 100 != 0",
    "year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)",
    "year % 4 == 0 or year % 400 == 0",
    "year % 100 == 0",
]


async def attempt(box: cordon.AsyncSandbox, guess: str) -> bool:
    async with await box.fork() as twin:
        source = (await twin.read_file("project/calendar_rules.py")).decode()
        await twin.write_file("project/calendar_rules.py", source.replace("False", guess))

        passes = (await twin.run(TEST, cwd="project", check=False)).exit == 0
        if passes:
            await twin.download("project", sys.argv[1])
        return passes


async def main() -> None:
    async with cordon.AsyncSandbox() as box:
        await box.upload(Path(__file__).with_name("project"), "project")
        verdicts = await asyncio.gather(*(attempt(box, guess) for guess in GUESSES))
        for guess, passes in zip(GUESSES, verdicts):
            print("passes:" if passes else "fails: ", guess)

        untouched = await box.run(TEST, cwd="project", check=False)
        print("the original still fails:", untouched.exit != 0)


asyncio.run(main())
