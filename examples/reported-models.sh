#!/usr/bin/env bash
# The benchmark on the four models of the reported leaderboard. Add --dry-run to see the cost first.
# Needs OPENAI_API_KEY, GEMINI_API_KEY and ANTHROPIC_API_KEY.
#
# Google lists gemini-3.7-flash as deprecated, and routes its requests to gemini-3.8-flash (notice
# of 2026-10-09). Whether 3.5 Flash is rerouted too is unconfirmed. Each run records the model
# that was really served: check it before you name a model in a result.
exec dcf benchmark \
  --model openai/gpt-5.4-nano \
  --model gemini/gemini-3.5-flash \
  --model anthropic/claude-haiku-4-5 \
  --model gemini/gemini-3.7-flash \
  "$@"
