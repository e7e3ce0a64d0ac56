import dcf


class Survivors(dcf.Aid):
    def show(self, view, provisional):
        return "Still possible: " + ", ".join(view.possible)


class Quote(dcf.Tool):
    description = "free. Tells you what your operations would cost."
    needs = ("operations",)

    def use(self, view, decision):
        return f"That would cost {view.configuration.cost.of(len(decision.operations)):g}."
