import dcf


class WorstCase(dcf.Aid):
    def show(self, view: dcf.View, provisional: dcf.Decision) -> str:
        lines = ["Each action's worst payoff among the mechanisms still possible:"]
        for action, payoffs in view.configuration.payoffs.items():
            worst = min(payoffs[mechanism] for mechanism in view.possible)
            lines.append(f"- {action}: {worst:g}")
        return "\n".join(lines)
