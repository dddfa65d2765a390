"""From a model's raw caption to what may be said of it: the view's quality, the evidence, the doubt and the words."""
