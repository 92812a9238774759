"""Remove a backdoor: by editing the weights, or with a filter in front of the model."""
