STRONG = "openai/gpt-5.4"


async def escalate(context, draft):
    """Trust the run's cheap model when two samples agree, and otherwise ask the strong one."""
    second = await context.decide(role="sample")
    if second == draft:
        return draft
    return await context.decide(role="expert", model=STRONG)
