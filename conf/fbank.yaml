# Log mel filter banks, as the neural system takes them.
num-mel-bins: 40
