kind: forced # the true skill, which the prompt makes an agent program load
