"""A shopping list, kept in memory: steps, a question, an approval, streaming and silence.

Run it with `kind: python` and `target: examples.shopping:agent`.
"""

from collections import defaultdict

from postgate import Turn

lists: defaultdict[str, list[str]] = defaultdict(list)


async def agent(turn: Turn) -> None:
    items = lists[turn.conversation]
    match turn.text.lower().split():
        case ["add", *words]:
            item = " ".join(words) or await turn.ask("Add what?", ["bread", "milk"])
            if item:
                turn.step("add_item", item)
                items.append(item)
            turn.write(f"Added {item}." if item else "Added nothing.")
        case ["clear"]:
            if await turn.approve("Clear the list", ", ".join(items)):
                items.clear()
            turn.write(f"Items left: {len(items)}.")
        case ["list"]:
            turn.write("**Your list**\n")
            for item in items:
                turn.write(f"\n- {item}")
        case ["thanks"]:
            turn.stay_silent()
        case _:
            turn.write("Say **add**, **list** or **clear**.")
