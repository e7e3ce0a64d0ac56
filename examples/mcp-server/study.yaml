# Does an MCP server help Claude Code? The condition `with` adds its configuration file.
# In this folder:
#   dcf init --workspace tasks.yaml
#   dcf run-study study.yaml --allow-code --model MODEL --max-cost 1
format: 1
extends: tasks.yaml
name: mcp-server
question: Does a server that explains the house style help?
fork: false
defaults:
  agent: {command: [], preset: claude-code, args: [--allowedTools, mcp__house]}
conditions:
  plain: drop
  checked: drop
  without: {}
  with:
    add_files: {.mcp.json: mcp.json, .house/server.py: server.py}
contrasts: [with - without]
