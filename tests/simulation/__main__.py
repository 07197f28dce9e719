"""`python -m tests.simulation COUNT [FIRST]` runs COUNT seeds. With COUNT 1 it shows the log."""

import sys

from tests.simulation.checker import audit_never_overstates, check
from tests.simulation.world import START, World


def main(count, first=0):
    failed = 0
    for seed in range(first, first + count):
        world = World(seed)
        world.observers.append(audit_never_overstates)
        try:
            check(world.run())
        except Exception as error:
            failed += 1
            print(f"seed {seed} ({world.evidence_class}): {error!r}")
        if count == 1:
            for record in world.database.records:
                print(f"{record.at - START:9.3f} {record.event}")
            print(*world.platform.messages, sep="\n")
    print(f"{count - failed} passed, {failed} failed")
    return bool(failed)


sys.exit(main(*map(int, sys.argv[1:] or ["100000"])))
