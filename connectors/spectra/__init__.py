"""Records of vibration for the console: taking them from the input, and keeping them."""
