pairs: ["01"]
