"""The same two-call episodes without dcf.

rivals.py prepare RUN EPISODES.json
rivals.py bare|inspect URL EPISODES.json
"""

import asyncio
import json
import os
import sys
from pathlib import Path

CONCURRENCY = 32
LISTED_MODEL = "openai/gpt-5.4-nano"
"""dcf takes this one through litellm."""


def prepare(folder: str) -> list[dict]:
    """A run's own requests, for the rivals to send."""
    from dcf.store.folder import read_run

    run = read_run(Path(folder))
    episodes = []
    for trajectory in run.trajectories:
        request = run.journal.request(trajectory.calls[-1])
        *opening, _, reading = request["messages"]
        schema = request["form"]["schema"]
        episodes.append({"opening": opening, "reading": reading["content"], "schema": schema})
    return episodes


def bare(url: str, episodes: list[dict]) -> None:
    """A litellm loop that stores nothing."""
    os.environ.update(
        LITELLM_MODE="PRODUCTION", LITELLM_LOCAL_MODEL_COST_MAP="True", LITELLM_OFFLINE_MODE="true"
    )
    import litellm

    async def work(queue) -> None:
        for episode in queue:
            messages = episode["opening"]
            schema = {"name": "decision", "schema": episode["schema"], "strict": True}
            for seed in range(2):
                response = await litellm.acompletion(
                    model=LISTED_MODEL,
                    api_base=url,
                    api_key="none",
                    messages=messages,
                    max_tokens=8192,
                    seed=seed,
                    response_format={"type": "json_schema", "json_schema": schema},
                )
                reply = {"role": "assistant", "content": response.choices[0].message.content}
                json.loads(reply["content"])
                messages = [*messages, reply, {"role": "user", "content": episode["reading"]}]

    async def run() -> None:
        queue = iter(episodes)
        await asyncio.gather(*(work(queue) for _ in range(CONCURRENCY)))

    asyncio.run(run())


def inspect(url: str, episodes: list[dict]) -> None:
    """An Inspect AI task with its usual log, and no display."""
    os.environ.update(LOCAL_BASE_URL=url, LOCAL_API_KEY="none")
    from inspect_ai import Task, eval
    from inspect_ai.dataset import Sample
    from inspect_ai.model import ChatMessageSystem, ChatMessageUser, ResponseSchema
    from inspect_ai.scorer import includes
    from inspect_ai.solver import solver

    @solver
    def two_calls():
        async def solve(state, generate):
            episode = episodes[state.sample_id - 1]
            schema = ResponseSchema(name="decision", json_schema=episode["schema"], strict=True)
            state = await generate(state, response_schema=schema, seed=0)
            state.messages.append(ChatMessageUser(content=episode["reading"]))
            return await generate(state, response_schema=schema, seed=1)

        return solve

    samples = [
        Sample(
            [
                ChatMessageSystem(content=system["content"]),
                ChatMessageUser(content=user["content"]),
            ],
            target="PULSE",
        )
        for system, user in (episode["opening"] for episode in episodes)
    ]
    task = Task(dataset=samples, solver=two_calls(), scorer=includes())
    model = "openai-api/local/scripted"
    (log,) = eval(task, model=model, max_connections=CONCURRENCY, max_tokens=8192, display="none")
    assert log.status == "success", log.error


if __name__ == "__main__":
    task, source, file = sys.argv[1:]
    if task == "prepare":
        Path(file).write_text(json.dumps(prepare(source)))
    else:
        {"bare": bare, "inspect": inspect}[task](source, json.loads(Path(file).read_text()))
