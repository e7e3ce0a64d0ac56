"""The benchmark as a kaggle-benchmarks task. Needs the `kaggle` extra.

kaggle-benchmarks reads the task's `-> float` at run time, so annotations here must stay real.
"""

import math
from typing import Any

import kaggle_benchmarks as kbench

from dcf.adapters.benchmark import Benchmark
from dcf.episode.messages import Reply


def _benchmark(llm: Any, blocks: int = 1, seed: int = 1) -> float:
    """Prior-weighted net utility of a model that may pay for experiments before it acts."""
    benchmark = Benchmark(blocks, seed)
    return math.fsum(benchmark.weight(u) * _utility(benchmark, u, llm) for u in benchmark.slots)


def _utility(benchmark: Benchmark, unit: str, llm: Any) -> float:
    episode = benchmark.episode(unit)
    request, seed = next(episode)
    with kbench.chats.new(unit, system_instructions=request.messages[0].content):
        while True:
            kbench.user.send(request.messages[-1].content)
            # `prompt` would send temperature 0 and seed 0, which makes every block a copy.
            answer = llm.respond(seed=seed)
            try:
                request, seed = episode.send(Reply(text=answer.content or ""))
            except StopIteration as end:
                return float(end.value.utility)
            # An empty reply goes back in the protocol's words, as it does under dcf.
            answer.content = request.messages[-2].content


dcf_benchmark = kbench.task(name="decision-conditioned-falsification")(_benchmark)
