pairs: ["12"]
