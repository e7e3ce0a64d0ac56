"""A tool's chain in the report, in a real browser."""

import json

import pytest
from agent_studies import agents, echo
from browsing import ILLEGIBLE, PHONE, expect
from helpers import cli, protocol, write
from long_agents import HOSTILE
from tool_studies import COMMAND, TASK, model, studied, twins

pytestmark = pytest.mark.slow


def test_each_count_leads_to_its_units_from_where_they_part(browse, server):
    file = twins(10)
    rows = ({"q": f"Item {n}. {HOSTILE}", "a": n} for n in range(10))
    write("items.jsonl", "\n".join(map(json.dumps, rows)))
    (chain, _) = studied(server, model(1, 0, lambda item: item < 8), file).tool_chains
    cli("report", "run")
    page = browse()
    expect(page.locator(".summary")).to_contain_text(chain.statement)
    table = page.locator("table", has_text="The chain of search")
    table.locator("tr", has_text="invoked").get_by_role("link", name="2", exact=True).click()
    expect(page.locator("#chosen")).to_contain_text("search was offered, and not called.")
    expect(page.locator("#count")).to_have_text("2 episodes of plain")
    page.go_back()
    table.locator("tr", has_text="changed the next action").get_by_role("link").click()
    expect(page.locator("#rows .condition")).to_have_text(["plain"] * 8)
    page.click("#row-0")
    expect(page.locator("#question")).to_contain_text("Item 0. " + HOSTILE.replace("\x1b", "\\x1b"))
    expect(page.locator(".parting")).to_contain_text("1 call in common: plain versus blind")
    expect(page.locator(".parting")).to_be_in_viewport()
    expect(page.locator("#calls")).to_contain_text("the model never saw[tool] Found.")
    expect(page.locator("img")).to_have_count(0)
    page.click("#to-list")
    page.select_option("select[name=condition]", "blind")
    expect(page.locator("#count")).to_have_text("8 episodes of blind")
    page.click("#every-unit")
    expect(page.locator("#count")).to_have_text("10 episodes of blind")
    expect(page.locator("#terms")).to_contain_text("One more sample of a request")
    expect(page.locator("main")).to_contain_text("were changed by withhold_result:search (text")
    page.set_viewport_size(PHONE)
    assert page.evaluate(ILLEGIBLE) == []


def test_what_an_agent_says_as_it_fails_is_not_quoted_as_a_prompt(browse, server):
    code = "post({'messages': [{'role': 'user', 'content': question}]})\n"
    agents(code + "sys.exit(sys.argv[1]) if 'Item 0' in question else print(1)", 2)
    conditions = {name: {"agent": {"command": [*COMMAND, name]}} for name in ("one", "other")}
    studied(server, echo, protocol(conditions, task=TASK, share=True))
    cli("report", "run")
    page = browse("#episodes?unit=1/1")
    expect(page.locator(".parting")).to_have_text(
        "The transcripts part here, with 1 call in common: one versus other"
    )
