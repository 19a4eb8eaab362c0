"""The parts of `CDMPClassifier`. `layout` describes its arrays, and `stream` runs a row through them."""
