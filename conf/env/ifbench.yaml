# IFBench (Pyatkin et al., 2025). It needs the ifbench extra and NLTK's data: docs/benchmarks.md.
defaults: [tasks, _self_]
path: hf:allenai/IFBench_test
hf_split: train # its only one, which holds the test set
columns: {id: key, question: prompt}
grader: ifbench
max_tokens: 4096
note: This is IFBench's prompt-level accuracy in one turn, loose unless env.grading.strict=true.
