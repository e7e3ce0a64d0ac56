"""Answers the question on standard input, with a calculator, on Anthropic's SDK."""

import operator
import sys
from typing import Literal

from anthropic import Anthropic, beta_tool

OPERATIONS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}


@beta_tool
def calculator(left: float, operation: Literal["+", "-", "*", "/"], right: float) -> str:
    """Work out one step of arithmetic."""
    if operation == "/" and not right:
        return "undefined"
    return f"{OPERATIONS[operation](left, right):.12g}"


runner = Anthropic().beta.messages.tool_runner(
    model="claude-haiku-4-5",
    max_tokens=500,
    system="Solve the problem. End with the number alone.",
    tools=[calculator],
    messages=[{"role": "user", "content": sys.stdin.read()}],
)
print("".join(block.text for block in runner.until_done().content if block.type == "text"))
