format: 1
size: quick
load_turns: 7
control: false
seed: 3
