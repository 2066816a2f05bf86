kind: "placebo"
