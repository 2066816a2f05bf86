pairs: ["none"]
