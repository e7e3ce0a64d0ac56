programs: [mini]
install: pip install mini-swe-agent
# The variables skip its first-time questions, and leave the counting of cost to dcf.
command: >-
  env MSWEA_CONFIGURED=true MSWEA_COST_TRACKING=ignore_errors LITELLM_LOCAL_MODEL_COST_MAP=True
  mini --model openai/any --yolo --exit-immediately --task "{{ prompt }}"
# It looks for no skills or instructions. Its model sees such a file only by reading it.
