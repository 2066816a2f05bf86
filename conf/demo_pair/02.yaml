pairs: ["02"]
