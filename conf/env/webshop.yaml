_target_: skillrc.envs.webshop.environment.WebShop
data: null # the folder with the product and instruction files
url: null # or a running official server, in place of data
split: null # test, validation or train; by default test
sessions: all # of the split; or a range such as 0-99
goals: null # human or synthetic; by default human if those fill the splits
products: null # only the first so many
price_seed: 0
max_steps: 15
