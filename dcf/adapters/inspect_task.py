"""The benchmark as an Inspect AI task. Needs the `inspect` extra."""

import math

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import (
    ChatMessage,
    ChatMessageAssistant,
    ChatMessageSystem,
    ChatMessageUser,
    GenerateConfig,
    ModelOutput,
    ResponseSchema,
    get_model,
)
from inspect_ai.scorer import Metric, SampleScore, Score, Scorer, Target, metric, scorer
from inspect_ai.solver import Generate, Solver, TaskState, solver
from inspect_ai.util import JSONSchema, registry_info

from dcf.adapters.benchmark import Benchmark
from dcf.episode.messages import Message, Reply, Request


@task
def dcf_benchmark(blocks: int = 1, seed: int = 1) -> Task:
    """Prior-weighted net utility over 18 episodes a block."""
    return _task(blocks, seed, "benchmark")


@task
def dcf_hard_benchmark(blocks: int = 5, seed: int = 1) -> Task:
    """Prior-weighted net utility over 10 episodes a block, each block on a fresh machine."""
    return _task(blocks, seed, "hard-benchmark")


def _task(blocks: int, seed: int, protocol: str) -> Task:
    benchmark = Benchmark(blocks, seed, protocol)
    samples = [Sample(id=unit, input=unit) for unit in benchmark.slots]
    return Task(
        dataset=samples,
        solver=dcf_episode(blocks, seed, protocol),
        scorer=net_utility(len(samples)),
        version=benchmark.manifest.protocol.version,
    )


# In an editable install, Inspect omits the prefix unless distribution and package share a name.
if "/" not in registry_info(dcf_benchmark).name:
    task(name="dcf/dcf_benchmark")(dcf_benchmark)
    task(name="dcf/dcf_hard_benchmark")(dcf_hard_benchmark)


@solver
def dcf_episode(blocks: int, seed: int, protocol: str = "benchmark") -> Solver:
    benchmark = Benchmark(blocks, seed, protocol)

    async def solve(state: TaskState, generate: Generate) -> TaskState:
        unit = str(state.sample_id)
        # The sample's input names the world, so it is dropped before the model is called.
        state.messages = []

        async def answer(request: Request, call_seed: int) -> Reply:
            state.messages += [_chat(m) for m in request.messages[len(state.messages) :]]
            config = _config(request, call_seed + state.epoch - 1)
            state.output = await get_model().generate(state.messages, config=config, cache=False)
            reply = _reply(state.output)
            if reply.text.strip():
                # Inspect's own message is kept, since it holds any reasoning that must go back.
                state.messages.append(state.output.message)
            return reply

        utility = await benchmark.utility(unit, answer)
        state.metadata |= {"utility": utility, "weight": benchmark.weight(unit)}
        return state

    return solve


def _chat(message: Message) -> ChatMessage:
    if message.role == "system":
        return ChatMessageSystem(content=message.content)
    if message.role == "assistant":
        return ChatMessageAssistant(content=message.content)
    return ChatMessageUser(content=message.content)


def _config(request: Request, seed: int) -> GenerateConfig:
    schema = JSONSchema.model_validate(request.schema)
    return GenerateConfig(
        max_tokens=request.sampling.max_tokens,
        seed=seed,
        response_schema=ResponseSchema(name="decision", json_schema=schema, strict=True),
    )


def _reply(output: ModelOutput) -> Reply:
    if not output.choices or output.stop_reason == "model_length":
        raise RuntimeError("The provider gave no completion. That is a fault, and is not scored.")
    finish = {"max_tokens": "cut_off", "content_filter": "refused"}.get(output.stop_reason, "stop")
    return Reply.model_validate({"text": output.completion, "finish": finish})


@metric
def points(episodes: int) -> Metric:
    def weighted(scores: list[SampleScore]) -> float:
        # A score over the episodes that happened to finish would look right and be wrong.
        if len(scores) != episodes:
            return math.nan
        return math.fsum(s.score.as_float() * (s.sample_metadata or {})["weight"] for s in scores)

    return weighted


def net_utility(episodes: int) -> Scorer:
    @scorer(metrics=[points(episodes)], name="net_utility")
    def make() -> Scorer:
        async def score(state: TaskState, target: Target) -> Score:
            return Score(value=state.metadata["utility"])

        return score

    return make()
