kind: "true"
