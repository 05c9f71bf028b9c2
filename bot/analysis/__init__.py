"""The abstract interpreter: from source to the hazards that autograd would report."""
