"""Lists every possible write, and checks each from its own function outwards."""
