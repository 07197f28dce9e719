"""Repeating measurements in turn, and printing them as rows of one table."""

from statistics import median

HEADING = "| Work | postgate | Beside | Ratio | Target |\n|---|---|---|---|---|"


class Figure:
    """The values of one measurement, over all rounds."""

    def __init__(self, values):
        self.values, self.median = values, median(values)

    def __getitem__(self, key):
        return Figure([value[key] for value in self.values])

    def __str__(self):
        digits = 0 if self.median >= 100 else 1 if self.median >= 3 else 2
        middle, low, high = (
            f"{each:,.{digits}f}" for each in (self.median, min(self.values), max(self.values))
        )
        return middle if low == high else f"{middle} ({low}–{high})"


class Results(Figure):
    """Measurements that each give several figures, which are got by key."""

    def __init__(self, values):
        self.values = values


class Table:
    def __init__(self, rounds):
        self._rounds = rounds

    def measure(self, **works):
        """Each round runs every work once, so that a drift of the machine meets them all."""
        rounds = [{name: work() for name, work in works.items()} for _ in range(self._rounds)]
        columns = {name: [each[name] for each in rounds] for name in works}
        return {
            name: (Figure if isinstance(values[0], float) else Results)(values)
            for name, values in columns.items()
        }

    def alone(self, work, ours, *, under=None):
        target = "" if under is None else _verdict(f"under {under:,}", ours.median < under)
        _print(work, ours, "", "", target)

    def beside(self, work, ours, others, *, at_least=None, at_most=None):
        """The ratio is to the best of the others: the highest, or with `at_most` the lowest."""
        ratio = ours.median / (min if at_most else max)(each.median for each in others.values())
        target = ""
        if at_least:
            target = _verdict(f"{at_least}x or more", ratio >= at_least)
        elif at_most:
            target = _verdict(f"{at_most}x or less", ratio <= at_most)
        listed = "; ".join(f"{name} {figure}" for name, figure in others.items())
        _print(work, ours, listed, f"{ratio:.2f}x", target)


def _verdict(target, met):
    return target if met else f"{target}: **missed**"


def _print(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)
