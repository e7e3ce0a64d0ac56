"""The machine as a kind of task."""

from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any

from dcf.episode.messages import Json
from dcf.episode.task import Task
from dcf.episode.user_code import Tool, ToolCard
from dcf.errors import InputError
from dcf.files.document import ROOT, Document, locate, read_document
from dcf.files.spec import Problem, refusal, shorthand
from dcf.protocol.file import ProtocolFile, ResolvedTask
from dcf.protocol.schema import Materials, Protocol, TaskKind, WrittenTask
from dcf.tasks.machine.checks import machine_problems, templates_used
from dcf.tasks.machine.environment import (
    HARD_BENCHMARK,
    Environment,
    environment_text,
    is_environment,
    load_environment,
)
from dcf.tasks.machine.settings import (
    MAX_FRESH_BLOCKS,
    EnvironmentSource,
    MachineMaterials,
    MachineSetup,
    setup_of,
)
from dcf.tasks.machine.solver import solve
from dcf.tasks.machine.task import MachineTask
from dcf.tasks.machine.trajectory import AID_VARIABLES


class MachineFile(ProtocolFile):
    def task_problems(self) -> Iterable[Problem]:
        return machine_problems(self)

    def resolved_task(self, document: Document, warn: Callable[[str], None]) -> ResolvedTask:
        return ResolvedTask(
            setup=_setup(self.task_settings, self.seed, document),
            materials=MachineMaterials(),
            templates=templates_used(self.resolved_conditions().values()),
        )


class MachineKind(TaskKind):
    """A path, a bundled name, or `generate:` with the generator's settings."""

    key = "environment"
    settings = Annotated[EnvironmentSource, shorthand("file")]
    file = MachineFile
    setup = MachineSetup
    materials = MachineMaterials
    base = ROOT / "base.yaml"
    own_file = Environment
    inherits = False
    margin = 2
    analysis = "dcf.tasks.machine.analysis.study:MachineAnalysis"
    panels = "dcf.tasks.machine.report.panels:MachinePanels"
    noun = "the machine"
    own_settings = (
        "budgets", "fields", "tools", "reply_limits", "simulated.noise", "simulated.test_bias",
        "simulated.wrong_test", "simulated.wrong_action", "simulated.random_move",
        "simulated.tool_use", "simulated.reconsider",
    )  # fmt: skip
    aids = tuple(AID_VARIABLES)

    def spelt_out(self, settings: Any) -> Any:
        if settings not in (HARD_BENCHMARK, {"file": HARD_BENCHMARK}):
            return settings
        return read_document(locate(HARD_BENCHMARK, "protocol")).data[self.key]

    def check_own_file(self, reference: str) -> str | None:
        if not is_environment(reference):
            return None
        environment = load_environment(reference)
        return (
            f"{environment.name} is a valid environment: {len(environment.mechanisms)} "
            f"mechanisms, {len(solve(environment))} configurations."
        )

    def owns(self, metric: str) -> bool:
        return metric in ("adjusted_score", "first_review_value")

    def prepare(
        self, protocol: Protocol, materials: Materials, extensions: Json, blocks: int
    ) -> Materials:
        setup = setup_of(protocol)
        if setup.generator and protocol.blocks > MAX_FRESH_BLOCKS:
            raise InputError(
                f"With `each_block`, blocks is past the limit of {MAX_FRESH_BLOCKS:,}."
            )
        if setup.environment:
            # A run whose environment is past the solver's limits could not be analysed.
            solve(setup.environment)
        tools = {name for condition in protocol.conditions.values() for name in condition.tools}
        cards = {n: _card(n, extensions.get(n)) for n in sorted(tools & protocol.extensions.keys())}
        return MachineMaterials(cards=cards).covering(protocol, blocks)

    def written(
        self, protocol: Protocol, materials: Materials, code: Mapping[str, str], folder: str
    ) -> WrittenTask:
        setup = setup_of(protocol)
        if setup.environment:
            name = f"{folder}environment.yaml"
            return WrittenTask({"file": name}, {name: environment_text(setup.environment).encode()})
        return WrittenTask({"generate": setup.model_dump(mode="json")["generator"]}, {})

    def task(self, protocol: Protocol, materials: MachineMaterials) -> Task:
        return MachineTask(protocol, materials)


MACHINE = MachineKind()


def _setup(source: EnvironmentSource, seed: int, document: Document) -> MachineSetup:
    if source.file == HARD_BENCHMARK:
        source = EnvironmentSource.model_validate(MACHINE.spelt_out(HARD_BENCHMARK))
    if source.generate:
        generator = source.generate.sized()
        if generator.each_block:
            return MachineSetup(generator=generator)
        return MachineSetup(
            environment=generator.generated(seed if generator.seed is None else generator.seed)
        )
    reference, folder = str(source.file), document.folder(("environment",))
    try:
        locate(reference, "environment", folder)
    except InputError as error:
        raise refusal(document, [Problem(("environment",), str(error))]) from None
    return MachineSetup(environment=load_environment(reference, folder))


def _card(name: str, tool: Tool | None) -> ToolCard:
    if tool is None:
        return ToolCard(description="(given by its code)")
    try:
        return ToolCard(description=tool.description, needs=tool.needs)
    except (AttributeError, ValueError):
        raise InputError(
            f"The tool '{name}' needs a `description`, and `needs` may list only operations, "
            "hypothesis, action and query."
        ) from None
