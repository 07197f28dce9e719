from postgate.store.fair import FairQueue


def queue_of(**sizes):
    queue = FairQueue()
    for group, size in sizes.items():
        for number in range(size):
            queue.add((group, number), group)
    return queue


def test_a_quiet_group_goes_with_the_next_batch_however_long_another_is():
    batch = queue_of(noisy=1000, quiet=1).take(4)
    assert batch == [("quiet", 0), ("noisy", 0), ("noisy", 1), ("noisy", 2)]


def test_more_groups_than_fit_take_turns():
    queue = queue_of(a=9, b=9, c=9)
    groups = [group for _ in range(3) for group, _ in queue.take(2)]
    assert sorted(groups) == ["a", "a", "b", "b", "c", "c"]


def test_an_item_that_is_added_twice_comes_once():
    queue = queue_of(a=2)
    queue.add(("a", 0), "a")
    assert queue.take(9) == [("a", 0), ("a", 1)]
    assert not queue


def test_an_item_that_is_added_to_another_group_waits_only_there():
    queue = queue_of(long=9)
    queue.add(("long", 8), "short")
    assert queue.take(2) == [("long", 8), ("long", 0)]
    assert queue.take(9) == [("long", number) for number in range(1, 8)]
