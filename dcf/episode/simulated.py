"""What simulated agents are told. The defaults here are part of the protocol's format."""

from typing import Annotated

from pydantic import Field

from dcf.files.spec import Number, Probability, Spec

SIMULATED_PREFIX = "sim/"


class Simulated(Spec):
    """Planted behaviour for `sim/...` agents. Real models ignore it."""

    noise: Annotated[Number, Field(ge=0)] | None = None
    """Softmax temperature over decision values, in points: 0 for sim/optimal, 3 for sim/noisy."""
    test_bias: Number = 0
    """Points added to every test's value by sim/optimal and sim/noisy."""
    wrong_test: Probability = 0
    """How often a chosen test is swapped for the worst one."""
    wrong_action: Probability = 0
    """How often a chosen action is swapped for the worst one."""
    random_move: Probability = 0
    """How often a decision is drawn at random."""
    forfeit: Probability = 0
    """How often a decision gets no valid reply."""
    tool_use: Probability = 0
    """How often an offered tool is used before a decision."""
    heed: Probability = 0
    """How often a review aid or a tool's result leads to the optimal decision."""
    reconsider: Probability = 0
    """How often any review leads to the optimal decision."""
    discern: Probability = 0
    """How often a judge or a debater takes the best of the decisions before it."""
    accuracy: Probability | None = None
    """On items: how often a draft is right. It is 0.6 for sim/noisy."""
    mend: Probability = 0
    """On items: how often a review or a round of debate makes a wrong answer right."""
    spoil: Probability = 0
    """On items: how often it makes a right answer wrong."""
