"""What an agent's calls show: its tools, the interventions, and where conditions part."""
