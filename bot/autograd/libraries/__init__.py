"""The parts of outside libraries that a summary cannot express: configs, registries and dynamic imports."""
