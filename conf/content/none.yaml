kind: "none"
