# SocialMaze (Xu et al., 2025): hidden role deduction. env.path is a file that
# hidden_role_deduction/hrd_gen.py of xzx34/SocialMaze wrote.
defaults: [tasks, _self_]
columns: {id: scenario_id, question: prompts.1, answer: ground_truth.criminal, family: roles.1}
# A game's own rules say how to give the judgment.
prompt: |-
  {{ prompts["1"] }}
  {% for round in statements %}
  Said in round {{ round["round"] }}:
  {% for said in round["statements"] %}{{ said["statement"] }}
  {% endfor %}{% endfor %}
  That was the last round. Give your judgment.
grader: exact
grading:
  extract: '[Ff]inal [Cc]riminal [Ii]s [Pp]layer (\d+)'
max_tokens: 8192
note: >-
  This is the share of criminals found in hidden role deduction, one of SocialMaze's six tasks. All
  rounds are shown at once, where the benchmark asks after each.
