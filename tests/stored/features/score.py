def score(reply, target):
    return reply == f"It is {target}."
