tests += {}
