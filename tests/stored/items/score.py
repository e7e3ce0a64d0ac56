def score(reply, target):
    return target in reply
