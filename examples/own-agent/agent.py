"""Answers the question on standard input, with a calculator. With --critic, it is reviewed."""

import operator
import sys
from typing import Literal

from pydantic_ai import Agent

MODEL = "openai-chat:gpt-5.4-nano"
OPERATIONS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}

solver = Agent(MODEL, instructions="Solve the problem. End with the number alone.")
critic = Agent(MODEL, instructions="Name any mistake in this solution, briefly.")


@solver.tool_plain
def calculator(left: float, operation: Literal["+", "-", "*", "/"], right: float) -> str:
    """Work out one step of arithmetic."""
    if operation == "/" and not right:
        return "undefined"
    return f"{OPERATIONS[operation](left, right):.12g}"


question = sys.stdin.read()
result = solver.run_sync(question)
if "--critic" in sys.argv:
    review = critic.run_sync(f"{question}\n\nSolution: {result.output}").output
    note = f"Reviewer says: {review}\nGive your final answer."
    result = solver.run_sync(note, message_history=result.all_messages())
print(result.output)
