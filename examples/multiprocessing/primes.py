"""Counts primes in a pool of processes, then passes the count through a queue and shared memory."""

import math
import multiprocessing
from typing import Any

LIMIT = 20000
CHUNK = 2500


def count_primes(start: int) -> int:
    return sum(all(number % divisor for divisor in range(2, math.isqrt(number) + 1))
               for number in range(max(start, 2), start + CHUNK))


def add_up(queue: Any, total: Any) -> None:
    while (count := queue.get()) is not None:
        with total.get_lock():
            total.value += count


def main() -> None:
    for method in multiprocessing.get_all_start_methods():
        context: Any = multiprocessing.get_context(method)
        queue, total = context.Queue(), context.Value("i", 0)
        adder = context.Process(target=add_up, args=(queue, total))
        adder.start()
        with context.Pool(3) as pool:
            counts = pool.map(count_primes, range(0, LIMIT, CHUNK))
        for count in [*counts, None]:
            queue.put(count)
        adder.join()
        print(f"{method}: {total.value} primes below {LIMIT}")


if __name__ == "__main__":
    main()
