_target_: skillrc.simulation.executor.Simulated
base_rate: 0.5
context_effect: 0.1
content_effect: 0.15
item_effects: [] # as in [["open the fridge", 0.1]]: added where the skill has those very words
noise: 0.5 # the share of episodes whose luck is their own, and not their task's
seed: 0
tokenizer: words
price: {input: 0, output: 0}
