"""What sampling costs a busy event loop as the number of waiting tasks grows."""

import asyncio
import statistics
import time

import cprof

PAIRS = 7


async def work() -> tuple[float, float]:
    wall, cpu = time.perf_counter(), time.process_time()
    for _ in range(40_000):
        sum(range(1000))
        await asyncio.sleep(0)
    return time.perf_counter() - wall, time.process_time() - cpu


async def measure(count: int) -> None:
    event = asyncio.Event()
    tasks = [asyncio.create_task(event.wait()) for _ in range(count)]
    slowdowns, cpu_ratios = [], []
    for _ in range(PAIRS):
        plain = await work()
        with cprof.Session():
            await asyncio.sleep(0.3)  # the first reading of every task is paid once
            sampled = await work()
        slowdowns.append(sampled[0] / plain[0] - 1)
        cpu_ratios.append(sampled[1] / plain[1] - 1)
    print(f"{count:>13,}  {statistics.median(slowdowns):>+8.1%}  {statistics.median(cpu_ratios):>+9.1%}")
    event.set()
    await asyncio.gather(*tasks)


if __name__ == "__main__":
    print("waiting tasks  slowdown  total CPU")
    for waiting in (0, 100, 10_000):
        asyncio.run(measure(waiting))
