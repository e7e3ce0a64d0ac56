"""Each condition's usage by model, as a table."""

from dcf.analysis.results import Study
from dcf.report.page_parts import Page, Table
from dcf.report.wording import bill, whole


def model_spend_table(study: Study) -> Page:
    if all(len(each.usage_by_model) < 2 for each in study.conditions.values()):
        return []
    rows = []
    for name, condition in study.conditions.items():
        for model, usage in condition.usage_by_model.items():
            label = f"{model} (uncounted)" if model in study.uncounted_models else model
            rows.append([name, label, whole(usage.calls), whole(usage.tokens), bill(usage)])
    header = ["condition", "model", "calls", "tokens", "cost"]
    return [Table("Spend by model, over all episodes", header, rows, text_columns=(0, 1))]
