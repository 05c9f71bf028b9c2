"""Properties of the search that need no labels. The tests run them on small seeded repositories."""
