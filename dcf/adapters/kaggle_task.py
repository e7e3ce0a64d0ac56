"""The benchmark as a kaggle-benchmarks task. Needs the `kaggle` extra.

kaggle-benchmarks reads the task's `-> float` at run time, so annotations here must stay real.
"""

import math
from contextlib import ExitStack
from typing import Any

import kaggle_benchmarks as kbench

from dcf.adapters.benchmark import Benchmark
from dcf.episode.messages import Reply, Request


def _benchmark(llm: Any, blocks: int = 1, seed: int = 1) -> float:
    """Prior-weighted net utility of a model that may pay for experiments before it acts."""
    return _score(Benchmark(blocks, seed), llm)


def _hard_benchmark(llm: Any, blocks: int = 5, seed: int = 1) -> float:
    """Prior-weighted net utility on fresh machines whose best experiment is hard to find."""
    return _score(Benchmark(blocks, seed, "hard-benchmark"), llm)


def _score(benchmark: Benchmark, llm: Any) -> float:
    return math.fsum(benchmark.weight(u) * _utility(benchmark, u, llm) for u in benchmark.slots)


def _utility(benchmark: Benchmark, unit: str, llm: Any) -> float:
    """Play one episode in a chat of its own."""
    replies: list[Any] = []
    with ExitStack() as chat:

        async def answer(request: Request, seed: int) -> Reply:
            if replies:
                # An empty reply goes back in the protocol's words, as it does under dcf.
                replies[-1].content = request.messages[-2].content
            else:
                system = request.messages[0].content
                chat.enter_context(kbench.chats.new(unit, system_instructions=system))
            kbench.user.send(request.messages[-1].content)
            # `prompt` would send temperature 0 and seed 0, which makes every block a copy.
            replies.append(llm.respond(seed=seed))
            return Reply(text=replies[-1].content or "")

        # The library's chats belong to this thread. Nothing here waits, so one step ends it.
        try:
            benchmark.utility(unit, answer).send(None)
        except StopIteration as end:
            return float(end.value)
    raise RuntimeError("The episode waited for something.")


dcf_benchmark = kbench.task(name="decision-conditioned-falsification")(_benchmark)
dcf_hard_benchmark = kbench.task(name="decision-conditioned-falsification-hard")(_hard_benchmark)
