def make(action, patience):
    def agent(messages):
        return {"kind": "ACT", "action": action, "rationale": f"After {patience} looks."}

    return agent
